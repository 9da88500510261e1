"""The manual cannot drift from the code."""

import json
import re
import tomllib

import pytest
from jsonschema import Draft202012Validator

from docs import make_reference
from gpurig.cli.main import gpurig
from gpurig.errors import InputError
from gpurig.resolve.machine import Machine
from gpurig.resolve.resolver import resolve
from gpurig.stack import loader
from gpurig.stack.schema import schema
from gpurig.stack.tables import Table
from gpurig.stack.values import TypedFloat
from tests.lab.cli import CHECKOUT

PAGES = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")]
EXAMPLES = [
    block for page in sorted(PAGES) for block in re.findall(r"```toml\n(.*?)```", page.read_text(), re.S)
]
STACKS = [
    file.read_text()
    for file in sorted([*CHECKOUT.glob("deploys/stacks/*"), CHECKOUT / "templates/init/stack.toml"])
]
ABRIDGED = [
    "bazel = '6.5.0'\ncuda = { version = 12.10, cudnn = 9 }\ndriver.version = 535",
    "[env.a.build.tensorflow]\nversion = 2.14\npatches = ['LICENSE']\nvariables = { A = 0, B = true }",
]
SCHEMA = schema()


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_each_example_stack_resolves(example):
    stack = loader.parse(tomllib.loads(example, parse_float=TypedFloat))
    assert resolve(stack, Machine("debian", "12", gpus=("GTX 1080 Ti",))).choices


@pytest.mark.parametrize("example", EXAMPLES + STACKS + ABRIDGED, ids=lambda _: "stack")
def test_the_schema_accepts_what_the_loader_does(example):
    loader.parse(tomllib.loads(example, parse_float=TypedFloat), folder=CHECKOUT)
    assert complaints(example) == []


@pytest.mark.parametrize(
    "example",
    [
        "prefx = '/opt'",
        "[driver]\nmodules = 'shut'",
        "[[cuda]]\ncudnn.verson = 9",
        "env.a.packages = 'torch'",
        "[bazel]",
    ],
)
def test_the_schema_rejects_what_the_loader_does(example):
    with pytest.raises(InputError):
        loader.parse(tomllib.loads(example))
    assert complaints(example)


def complaints(example):
    Draft202012Validator.check_schema(SCHEMA)
    document = json.loads(json.dumps(tomllib.loads(example), default=str))
    return [error.message for error in Draft202012Validator(SCHEMA).iter_errors(document)]


def test_the_reference_is_that_of_the_code():
    assert make_reference.PAGE.read_text() == make_reference.text(), "run `make docs`"


def test_the_reference_has_every_key():
    def kinds_of(table):
        return [table, *(each for kind in table.__subclasses__() for each in kinds_of(kind))]

    tables = [each for each in kinds_of(Table) if each.__module__.startswith("gpurig.stack")]
    keys = {field.alias or name for table in tables for name, field in table.model_fields.items()}
    assert [key for key in keys if f"\n| `{key}` |" not in make_reference.text()] == []


def test_every_option_that_the_manual_names_exists():
    options = {
        name
        for command in gpurig.commands.values()
        for each in command.params
        for name in each.opts + each.secondary_opts
    }
    commands = [
        line for page in PAGES for line in re.findall(r"`(gpurig [^`]+|--[a-z][^`]*)`", page.read_text())
    ]
    assert len(commands) > 50
    assert {name for line in commands for name in re.findall(r"--[a-z-]+", line)} - options <= {
        "--help",
        "--data",
    }
    assert {line.split()[1] for line in commands if line.startswith("gpurig")} - gpurig.commands.keys() <= {
        "COMMAND",
        "--help",
    }


def test_links_lead_somewhere():
    def leads(page, target, anchor):
        file = page.parent / target if target else page
        headings = re.findall(r"(?m)^#+ (.*)", file.read_text()) if anchor else []
        return file.exists() and anchor in [
            "",
            *(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings),
        ]

    links = [
        (page, *link) for page in PAGES for link in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text())
    ]
    assert [link for link in links if not leads(*link)] == []
