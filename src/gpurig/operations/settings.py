"""Single settings inside a user's JSON or INI file. Whatever else the file holds stays."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gpurig.errors import HostError
from gpurig.facts.paths import PathState
from gpurig.operations.files import Edit


@dataclass(frozen=True)
class JsonSettings(Edit):
    settings: Mapping[str, Any]

    def list_settings(self) -> Mapping[str, object]:
        return self.settings

    def settings_beside(self, theirs: dict[str, Any]) -> Mapping[str, Any]:
        return self.settings

    def edited(self, seen: PathState) -> tuple[bytes, str]:
        try:
            theirs = {**json.loads(seen.content.strip() or b"{}")}
            settings = self.settings_beside(theirs)
        except (ValueError, TypeError) as error:
            raise HostError(f"{seen.path} is not a JSON object ({error}). Mend or remove it.") from None
        differing = [key for key, value in settings.items() if key not in theirs or theirs[key] != value]
        merged = json.dumps({**theirs, **settings}, indent=4, ensure_ascii=False) + "\n"
        return (merged.encode() if differing else seen.content), f"the stack sets {', '.join(differing)}"


@dataclass(frozen=True)
class IniSettings(Edit):
    settings: Mapping[tuple[str, str], Any]

    def list_settings(self) -> Mapping[str, object]:
        return {".".join(name): value for name, value in self.settings.items()}

    def edited(self, seen: PathState) -> tuple[bytes, str]:
        text, differing = seen.content.decode(errors="surrogateescape"), []
        for (section, key), value in self.settings.items():
            before, text = text, with_setting(text, section, key, str(value))
            differing += [f"{section}.{key}"] * (text != before)
        return text.encode(errors="surrogateescape"), f"the stack sets {', '.join(differing)}"


def with_setting(text: str, section: str, key: str, value: str) -> str:
    """Edits the text itself, because configparser would drop the user's comments."""
    ending = "\r\n" if "\r\n" in text else "\n"
    ended = text + ending * (text != "" and not text.endswith("\n"))
    line = f"{key} = {value}{ending}"
    body = re.search(rf"(?m)^\ufeff?\[{re.escape(section)}\].*\n((?:(?!\[).*\n)*)", ended)
    if not body:
        return f"{ended}[{section}]{ending}{line}"
    setting = re.compile(rf"(?mi)^{re.escape(key)}[ \t]*[=:](.*\n(?:[ \t]+\S.*\n)*)").search(
        ended, *body.span(1)
    )
    if setting and setting[1].strip() == value:
        return text
    start, end = setting.span() if setting else (body.start(1),) * 2
    return ended[:start] + line + ended[end:]
