"""Renders the files of templates/."""

import json
import shlex
from functools import cache

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

from gpurig.assets import TEMPLATES


def _backslashed(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _csh(text: str) -> str:
    # csh expands history even between single quotes.
    return "'" + text.replace("'", "'\\''").replace("!", "'\\!'") + "'"


def _toml(value: object) -> str:
    """Strings, flags and lists of them are written alike in JSON, but for one control character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=select_autoescape(["html.j2"]),
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        sh=shlex.quote, fish=_backslashed, csh=_csh, lua=_backslashed, python=lambda text: repr(text.encode())
    )
    environment.filters["toml"] = _toml
    return environment


def render(template: str, /, **values: object) -> str:
    return _environment().get_template(f"{template}.j2").render(values)
