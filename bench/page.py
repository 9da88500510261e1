"""Each case's tables go between its marks in docs/performance.md."""

import re
from collections.abc import Iterable

from bench.cases import Table
from bench.chart import draw
from bench.contenders import GPURIG, PEERS
from bench.timing import Runs
from tests.lab.cli import CHECKOUT

PAGE = CHECKOUT / "docs/performance.md"
_COUNTS = (1, 10, 50)


def update(case: str, table: Table) -> str:
    text = _WRITERS[case](table)
    marked = re.compile(rf"(?s)(<!-- {case} -->\n).*?(<!-- end -->)")
    PAGE.write_text(marked.sub(lambda marks: f"{marks[1]}\n{text}\n{marks[2]}", PAGE.read_text()))
    return text


def _markdown(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * (lines[0].count("|") - 1) + "|", *lines[1:], ""])


def _time(runs: Runs | None) -> str:
    if not runs:
        return ""
    digits = 2 if runs.median < 10 else 1
    spread = f" ({min(runs.seconds):.{digits}f}–{max(runs.seconds):.{digits}f})" * (len(runs.seconds) > 1)  # noqa: RUF001
    return f"{runs.median:.{digits}f}{spread}"


def _lead(column: dict[str, Runs]) -> str:
    return f"**{min(column[peer].median for peer in PEERS if peer in column) / column[GPURIG].median:.1f}**"


def _comparison(title: str, columns: list[dict[str, Runs]]) -> str:
    header = [title, *(f"{count} host{'s' * (count > 1)}" for count in _COUNTS), "Peak MB at 10 / 50"]
    rows = [
        [
            tool,
            *(_time(column.get(tool)) for column in columns),
            " / ".join(f"{each[tool].megabytes:.0f}" for each in columns[1:] if tool in each),
        ]
        for tool in columns[0]
    ]
    return _markdown(header, [*rows, ["**Fastest peer ÷ gpurig**", *map(_lead, columns), ""]])


def _tiny(table: Table) -> str:
    again, first = ([table[f"{kind} {count}"] for count in _COUNTS] for kind in ("again", "first"))
    draw(dict(zip(_COUNTS, again, strict=True)), PAGE.with_name("performance.svg"))
    return f"{_comparison('Re-run', again)}\n{_comparison('First apply', first)}"


def _archives(table: Table) -> str:
    rows = [[tool, _time(runs), f"{runs.megabytes:.0f}"] for tool, runs in table["4"].items()]
    return _markdown(
        ["Tool", "Seconds", "Peak MB"], [*rows, ["**Fastest peer ÷ gpurig**", _lead(table["4"]), ""]]
    )


def _sending(table: Table) -> str:
    return f"While it sends that toolkit to 50 hosts at once, the controller peaks at {table['50'][GPURIG].megabytes:.0f} MB.\n"


def _scale(table: Table) -> str:
    few, many = table["20"], table["200"]
    rows = [
        [
            f"{work}, seconds",
            _time(few[work]),
            _time(many[work]),
            f"{many[work].median / few[work].median:.1f}",
        ]
        for work in few
    ]
    peaks = [max(runs.megabytes for runs in column.values()) for column in (few, many)]
    memory = ["Peak MB", *(f"{peak:.0f}" for peak in peaks), f"{peaks[1] / peaks[0]:.1f}"]
    return _markdown(["", "20 hosts", "200 hosts", "Ratio"], [*rows, memory])


def _commands(table: Table) -> str:
    small, large = table["Small"], table["Large"]
    rows = [
        [name, _time(small[name]), _time(large[name]), f"{large[name].median / small[name].median:.1f}"]
        for name in small
    ]
    return _markdown(["Command", "Small", "Large", "Ratio"], rows)


_WRITERS = {"tiny": _tiny, "archives": _archives, "sending": _sending, "scale": _scale, "commands": _commands}
