"""`verify`'s report as JUnit XML: a suite for each host, and a case for each check."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from gpurig.report import HostReport, Report, printable

_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(report: Report) -> str:
    root = Element("testsuites", name="gpurig verify")
    root.extend(map(_suite, report.hosts))
    _count(root)
    ElementTree.indent(root)
    text = ElementTree.tostring(root, encoding="unicode")
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + re.sub("[\ufffe\uffff]", "\ufffd", text) + "\n"


def _suite(host: HostReport) -> Element:
    name, checks = printable(host.name), host.checks or ()
    suite = Element("testsuite", name=name, time=f"{sum(check.seconds for check in checks):.3f}")
    for check in checks:
        case = SubElement(
            suite, "testcase", classname=name, name=printable(check.name), time=f"{check.seconds:.3f}"
        )
        detail = printable(check.detail)
        if check.outcome == "failed":
            cause = next(finding for finding in host.findings if finding.evidence == check.detail)
            SubElement(case, "failure", message=detail, type=cause.id).text = printable(
                f"{cause.evidence}\n{cause.fix}"
            )
        elif check.outcome == "not run":
            SubElement(case, "skipped", message=detail)
        else:
            SubElement(case, "system-out").text = detail
    # Whatever fails the host must fail the suite, also where no rung is to blame.
    errors = [finding.evidence for finding in host.findings if finding.severity == "error"]
    if problem := host.error or (not host.first_broken and "\n".join(errors)):
        case = SubElement(suite, "testcase", classname=name, name="host")
        SubElement(
            case, "error", message=printable(problem).partition("\n")[0], type=host.status
        ).text = printable(problem)
    _count(suite)
    return suite


def _count(element: Element) -> None:
    for attribute, tag in _COUNTS.items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))
