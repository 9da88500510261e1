"""pip requirements, singly and in files."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from gpurig.errors import InputError
from gpurig.onhost.urls import normalize_urls
from gpurig.stack.limits import MAX_DEPTH, MAX_REQUIREMENT_LENGTH, REQUIREMENTS_LIMITS
from gpurig.stack.text import read_text

_HASH = re.compile(r"\s+--hash[= ]\w+:\w+")


def requirement(text: str) -> str:
    """The requirement in the form `name...`, which pip's shorter form for a git source is turned into."""
    if len(text) > MAX_REQUIREMENT_LENGTH:
        raise ValueError(f"the requirement is longer than the limit of {MAX_REQUIREMENT_LENGTH:,} characters")
    text = normalize_urls(text)
    if git := re.fullmatch(
        r"(git\+\w+://[^/]*/(?:[^@#]*/)?([\w.-]+?)(?:\.git)?(?:@[^#]*)?)(?:#egg=(.*))?", text
    ):
        text = f"{git[3] or git[2]} @ {git[1]}"
    try:
        Requirement(text)
    except InvalidRequirement, RecursionError:
        raise ValueError(
            "expected a pip requirement such as 'numpy<2' or 'git+https://host/keras@2.0.4'"
        ) from None
    return text


def without_hashes(line: str) -> str:
    return _HASH.sub("", line)


class RequirementsReader:
    """Reads the requirements files of one stack, within REQUIREMENTS_LIMITS for all of them together."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def read_files(self, paths: Iterable[Path]) -> list[str]:
        """Return the files' requirements, each with its hashes if it has any."""
        lines = [*self._read_lines(path, ()) for path in paths]
        return [_checked(re.sub(r"^(-e|--editable) (?=git\+)", "", line), where) for line, where in lines]

    def _read_lines(self, path: Path, including: tuple[Path, ...]) -> Iterator[tuple[str, str]]:
        if (resolved := path.resolve()) in including:
            raise ValueError(f"{path} includes itself")
        if len(including) == MAX_DEPTH:
            raise ValueError(f"{path} is included deeper than the limit of {MAX_DEPTH} levels")
        text = read_text(path)
        physical_lines, pending = text.splitlines(), []
        self._count(path, files=1, bytes=len(text), lines=len(physical_lines))
        for number, physical in enumerate([*physical_lines, ""], 1):
            content = re.sub(r"(^|\s)#.*", "", physical).strip() if "#" in physical else physical.strip()
            pending += content.removesuffix("\\").split()
            if content.endswith("\\") or not pending:
                continue
            line, pending = " ".join(pending), []
            if included := re.fullmatch(r"(?:-r ?|--requirement[= ])(.+)", line):
                yield from self._read_lines(path.parent / included[1], (*including, resolved))
            else:
                self._count(path, requirements=1)
                yield line, f"{path}, line {number}"

    def _count(self, path: Path, **amounts: int) -> None:
        for unit, amount in amounts.items():
            self._counts[unit] += amount
            if self._counts[unit] > REQUIREMENTS_LIMITS[unit]:
                # pydantic would collect a ValueError, and go on to the next environment's files.
                raise InputError(
                    f"{path}: the stack's requirements files exceed the limit of "
                    f"{REQUIREMENTS_LIMITS[unit]:,} {unit}. A file counts each time that -r includes it."
                )


def _checked(line: str, where: str) -> str:
    if line.startswith("-"):
        option = re.split("[ =]", line)[0]
        raise ValueError(f"{where}: the option {option} cannot be used. An index is named by mirrors.pypi")
    try:
        return requirement(without_hashes(line)) + "".join(_HASH.findall(line))
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None
