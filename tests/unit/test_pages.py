"""The HTML page, the JUnit file, the tables, and the manual's list of findings."""

import re
from html.parser import HTMLParser
from xml.etree import ElementTree

from hypothesis import given, settings
from hypothesis import strategies as st

from gpurig.cli.tables import diagnoses, ladders
from gpurig.pages.html import page
from gpurig.pages.junit import junit
from gpurig.report import Check, Component, Finding, HostReport, Report, Timing
from tests.lab.cli import CHECKOUT

NASTY = st.lists(
    st.sampled_from(
        ["<script>", "</td>", '">', "&amp;", "`", "]]>", "\x00", "\x1b[2J", "\udc80", "\uffff", "{{", "é"]
    ),
    min_size=1,
).map(lambda parts: "x" + "".join(parts))


def report_with(text):
    host = HostReport(
        text,
        "failed",
        findings=(Finding("kernel-fails", "error", text, "Mend it."),),
        error=text,
        components=(Component("gpus", text, (text,)),),
        checks=(
            Check("kernel", text, "failed", text),
            Check("shell", text, "passed", text),
            Check("numbers", "", "not run", text),
        ),
        timings=(Timing(text, "torch", "convolution", 0.02, text, 0.001, 20.0),),
    )
    return Report((host, HostReport("other", "ok", components=(Component("gpus", "T4"),), checks=())))


def elements(text):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, attributes))
    parser.feed(text.encode().decode())
    return found


@settings(max_examples=40)
@given(NASTY)
def test_a_hosts_text_stays_text_in_every_report(text):
    report = report_with(text)
    assert elements(page(report, text)) == elements(page(report_with("plain"), "plain"))
    totals = ElementTree.fromstring(junit(report).encode()).attrib
    assert [totals[name] for name in ("tests", "failures", "errors", "skipped")] == ["4", "1", "1", "1"]
    assert not re.search("\x00|\x1b\\[2J", diagnoses(report) + ladders(report))


def test_the_page_needs_nothing_else_and_hides_credentials():
    text = page(report_with("https://me:hunter2@example.org/x"), "title")
    assert not [name for _, attributes in elements(text) for name, _ in attributes if name in ("src", "href")]
    assert "hunter2" not in text + junit(report_with("https://me:hunter2@example.org/x"))


def test_the_manual_lists_every_finding_and_no_other():
    source = "".join(file.read_text() for file in (CHECKOUT / "src/gpurig/checks").rglob("*.py"))
    listed = re.findall(r"(?m)^\| `([a-z]+(?:-[a-z]+)+)` \|", (CHECKOUT / "docs/checks.md").read_text())
    assert sorted(listed) == sorted(set(re.findall(r'Finding\(\s*"([a-z-]+)"', source)))
