import json

import pytest
from click.testing import CliRunner

from gpurig.cli.resolve import resolve
from gpurig.errors import ImpossibleStack


@pytest.fixture
def run(tmp_path):
    return lambda *arguments: CliRunner().invoke(
        resolve, arguments, env={"GPURIG_CATALOG": str(tmp_path), "COLUMNS": "200"}
    )


def test_it_lists_each_choice_with_its_reason(run):
    output = run("pytorch", "--gpu", "GTX 1080 Ti", "--gpu", "T4", "--os", "Ubuntu 22.04").stdout
    assert "580, proprietary" in output
    assert "brings its own CUDA 12.6" in output


def test_json_holds_the_answer_and_no_password(run, tmp_path):
    stack = tmp_path / "stack.toml"
    stack.write_text(
        f'[[cuda]]\nversion = 12.9\narchive = "https://me:hush@m/c?key=hush"\nsha256 = "{"a" * 64}"'
    )
    result = run(str(stack), "--json")
    assert json.loads(result.stdout)["toolkits"][0]["origin"]["location"] == "https://***@m/***?***"


def test_a_refusal_is_an_error_or_one_document(run):
    arguments = ("tf1.8", "--gpu", "RTX 3090")
    assert isinstance(run(*arguments).exception, ImpossibleStack)
    result = run(*arguments, "--json")
    document = json.loads(result.stdout)
    assert (result.exit_code, document["status"]) == (2, "failed")
    assert "tensorflow" in document["conflict"][0]
    assert document["nearest"]


@pytest.mark.parametrize("option", [("--os", "ubuntu"), ("--driver", "latest"), ("--arch", "mips")])
def test_bad_options_are_usage_errors(run, option):
    result = run("pytorch", *option)
    assert result.exit_code == 2
    assert option[0] in result.stderr
