"""Edits to users' files, and quoting."""

import configparser
import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpurig.deploys.shells import empty_library_element, profile_text
from gpurig.errors import HostError
from gpurig.facts.paths import PathState
from gpurig.operations.blocks import BEGIN, END, with_block
from gpurig.operations.files import Owner
from gpurig.operations.settings import JsonSettings, with_setting
from gpurig.report import printable
from gpurig.script import call

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=20)
ROWS = st.lists(st.sampled_from([BEGIN + b"\n", END + b"\r\n", b"hook\n", b"mine\n", b"\xff\r\n"]))


@given(st.binary(max_size=40).filter(lambda content: b"gpurig" not in content), st.booleans())
def test_a_block_is_added_once_and_keeps_every_other_byte(content, at_top):
    once = with_block(content, b"hook\n", at_top=at_top)
    assert with_block(once, b"hook\n", at_top=at_top) == once
    assert once.replace(BEGIN + b"\nhook\n" + END + b"\n", b"") in (content, content + b"\n")


@given(ROWS, st.booleans())
def test_damaged_markers_cost_none_of_the_users_lines(rows, at_top):
    mended = with_block(b"".join(rows), b"hook\n", at_top=at_top)
    assert (mended.count(BEGIN), mended.count(END)) == (1, 1)
    if b"".join(rows).count(BEGIN) != 1 or b"".join(rows).count(END) != 1:
        assert mended.count(b"mine\n") == rows.count(b"mine\n")


@settings(max_examples=40)
@given(st.lists(TEXT, min_size=1, max_size=3))
def test_arguments_stay_text(arguments):
    shown = subprocess.run(
        ["sh"], input=call("printf", "%s\\0", *arguments).encode(), capture_output=True
    ).stdout
    assert shown.decode().split("\0")[:-1] == arguments


@settings(max_examples=40)
@given(TEXT.filter(lambda name: ":" not in name), st.text("/a: ", max_size=8))
def test_the_profile_takes_any_prefix_and_leaves_no_empty_element(name, inherited):
    profile = profile_text("sh", f"/{name}", with_cuda=True)
    script = f'{profile}{profile}printf %s "$LD_LIBRARY_PATH"'
    shown = subprocess.run(
        ["/bin/sh"], input=script.encode(), env={"LD_LIBRARY_PATH": inherited}, capture_output=True
    )
    ours = [f"/{name}/cuda/lib64", f"/{name}/cuda/extras/CUPTI/lib64"]
    assert shown.stdout.decode().split(":") == ours + [folder for folder in inherited.split(":") if folder]


@pytest.mark.parametrize(
    ("line", "is_empty"),
    [
        ("export LD_LIBRARY_PATH=/a::/b", True),
        ('LD_LIBRARY_PATH=":/a"', True),
        ("setenv LD_LIBRARY_PATH /a:", True),
        ("export LD_LIBRARY_PATH=/a${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}", False),
        ("export LD_LIBRARY_PATH=/a${LD_LIBRARY_PATH:+:${LD_LIBRARY_PATH}}", False),
        ("# export LD_LIBRARY_PATH=/a:", False),
        ("LD_LIBRARY_PATH=", False),
    ],
)
def test_empty_library_elements(line, is_empty):
    assert bool(empty_library_element(line)) is is_empty


@pytest.mark.parametrize(
    "before",
    [
        "",
        "[nvcc]\nfastmath = True",
        "# mine\r\n[global]\r\nfloatX: float64\r\n  more\r\nmode=FAST\r\n[lib]\r\nfloatX=x\r\n",
    ],
)
def test_an_ini_setting_is_merged(before):
    def read(text):
        parser = configparser.ConfigParser()
        parser.read_string(text)
        return {(name, key): value for name in parser.sections() for key, value in parser[name].items()}

    after = with_setting(before, "global", "floatX", "float32")
    assert read(after) == read(before) | {("global", "floatx"): "float32"}
    assert after.count("# mine") == before.count("# mine")
    assert with_setting(after, "global", "floatX", "float32") == after


def test_json_settings_are_merged_and_a_broken_file_is_not_clobbered():
    def edited(content):
        keras = JsonSettings("keras.json", Owner("me", ""), {"backend": "theano"})
        return keras.edited(PathState("keras.json", "file", None, "644", "me", content))[0]

    assert json.loads(edited('\ufeff{"backend": "x", "floatx": "é"}'.encode())) == {
        "backend": "theano",
        "floatx": "é",
    }
    assert edited(b'{"backend":"theano"}') == b'{"backend":"theano"}'
    with pytest.raises(HostError, match="not a JSON object"):
        edited(b"{oops")


def test_reports_hold_no_credentials_and_no_terminal_codes():
    assert printable("get https://me:p@ss@host/a?token=1 \x1b[2J") == "get https://***@host/***?*** \ufffd[2J"
