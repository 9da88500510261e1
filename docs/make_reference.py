"""Writes reference.md from the commands and the stack's model."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path

import click
from pydantic.fields import FieldInfo

from gpurig.cli.main import gpurig
from gpurig.stack import builds, model, nvidia
from gpurig.stack.tables import Archived, Table

PAGE = Path(__file__).with_name("reference.md")

# Each table, the one whose keys it has besides, and the page about it.
_TABLES = {
    "Top level": (model.Stack, None, "stack-file.md"),
    "Archives": (Archived, None, "stack-file.md#archives"),
    "`[driver]`": (nvidia.Driver, Archived, "driver.md"),
    "`[[cuda]]`": (nvidia.Cuda, Archived, "stack-file.md#cuda"),
    "`[cuda.cudnn]`": (nvidia.Cudnn, Archived, None),
    "`[xcode]`": (nvidia.Xcode, Archived, "macos.md#xcode"),
    "`[bazel]`": (builds.Bazel, Archived, "builds.md#bazel"),
    "`[profile]`": (model.Profile, None, "stack-file.md#profile"),
    "`[env.NAME]`": (model.Env, None, "environments.md"),
    "`[env.NAME.build]`": (builds.Build, None, "builds.md"),
    "Every project": (builds.Source, Archived, None),
    "`[env.NAME.build.tensorflow]`": (builds.TensorFlow, builds.Source, "builds.md#tensorflow"),
    "`[env.NAME.build.pytorch]`": (builds.PyTorch, builds.Source, None),
    "`[builds]`": (builds.Builds, None, "builds.md#one-build-for-a-fleet"),
    "`[mirrors]`": (model.Mirrors, None, None),
}


def _commands() -> Iterator[str]:
    takers: dict[tuple[str, str], list[str]] = {}
    yield "| Command | Does |\n|---|---|"
    for name, command in gpurig.commands.items():
        context = click.Context(command)
        usage = " ".join([name, *command.collect_usage_pieces(context)[1:]]).replace("|", "\\|")
        yield f"| `gpurig {usage}` | {' '.join(inspect.cleandoc(command.help).split())} |"
        for option in command.params:
            if isinstance(option, click.Option):
                takers.setdefault(_option(option), []).append(name)
    yield "\n| Option | Meaning | Commands |\n|---|---|---|"
    for (spelling, meaning), names in sorted(takers.items()):
        yield f"| `{spelling}` | {meaning} | {', '.join(names)} |"


def _option(option: click.Option) -> tuple[str, str]:
    names = ", ".join(sorted(option.opts + option.secondary_opts, key=lambda name: name[1] != "-"))
    value = option.metavar or "\\|".join(getattr(option.type, "choices", ()))
    return f"{names} {value}".strip(), option.help + f" Default: {option.default}." * bool(
        option.show_default
    )


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    plain = f"`{json.dumps(field.default)}`" if isinstance(field.default, str | bool) else ""
    return (field.json_schema_extra or {}).get("x-default", plain)


def _keys(title: str, table: type[Table], besides: type[Table] | None, page: str | None) -> Iterator[str]:
    yield f"\n### {title}\n"
    also = {
        Archived: "Also the keys of [archives](#archives).",
        builds.Source: "Also those of [every project](#every-project).",
    }
    if notes := " ".join(
        filter(None, [also.get(besides), page and f"See [{page.partition('#')[0]}]({page})."])
    ):
        yield f"{notes}\n"
    yield "| Key | Default | Meaning |\n|---|---|---|"
    for name, field in table.model_fields.items():
        if not besides or name not in besides.model_fields:
            yield f"| `{field.alias or name}` | {_default(field)} | {field.description} |"


def text() -> str:
    head = "# Reference\n\n`make docs` writes this page from the code.\n\n## Commands\n"
    keys = (line for title, about in _TABLES.items() for line in _keys(title, *about))
    return "\n".join([head, *_commands(), "\n## Stack keys", *keys, ""])


if __name__ == "__main__":
    PAGE.write_text(text())
