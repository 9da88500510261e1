"""Redacts the URLs that gpurig 0.2.0 stored in environments, which every user of a host can read."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from gpurig.engine.session import Session
from gpurig.engine.steps import Resource, Step
from gpurig.facts.probe import Probe, fields, records
from gpurig.onhost.pins import canonical, format_record_row, list_url_names, redact_direct_url, redact_pin
from gpurig.report import Change
from gpurig.script import call, lines


@dataclass(frozen=True)
class StoredUrls:
    """The records of one environment that hold URLs."""

    path: str
    pins: list[str]
    dependencies: list[str]  # the Requires-Dist values that have a URL
    direct_urls: dict[str, str]  # the path of a direct_url.json, relative to `path` -> its content


@dataclass(frozen=True)
class StoredUrlsProbe(Probe[list[StoredUrls]]):
    directory: str  # of the environments and their previous versions

    about = "the environments in {0}"
    function = "probe_stored_urls"

    def read(self, output: str) -> list[StoredUrls]:
        environments = []
        for block in output.split("\n\n"):
            if path := fields(block).get("env"):
                values = records(block)
                direct_urls = dict(line.split("\t", 1) for line in values.get("direct", ()))
                environments.append(
                    StoredUrls(path, values.get("pin", []), values.get("Requires-Dist:", []), direct_urls)
                )
        return environments


@dataclass(frozen=True)
class RedactedEnvs(Resource):
    directory: str
    user: str

    def probes(self) -> list[StoredUrlsProbe]:
        return [StoredUrlsProbe(self.directory, user=self.user)]

    def steps(self, session: Session) -> Iterator[Step]:
        for env in session.observe(self.probes()[0]):
            if edits := list(_list_edits(env)):
                reason = "every user can read the URLs of its packages, which may hold tokens"
                script = lines(call("cd", env.path), *edits)
                yield Step(Change(f"URLs in {env.path}", "redact", reason), script, self.user)


def _list_edits(env: StoredUrls) -> Iterator[str]:
    """Each direct_url.json comes after its RECORD, so that the next run completes an interrupted one."""
    private_names = list_url_names(env.pins) - list_url_names(env.dependencies)
    for path, content in env.direct_urls.items():
        dist_info = path.rpartition("/")[0]
        directory_name = dist_info.rpartition("/")[2]
        # A file that is not valid has been altered, and is repaired with its environment.
        with suppress(ValueError, LookupError, TypeError):
            redacted = redact_direct_url(content)
            if canonical(directory_name.partition("-")[0]) in private_names and redacted != content:
                row = f"{directory_name}/direct_url.json"
                new_row = format_record_row(row, redacted)
                yield call("edit_listed_file", f"{dist_info}/RECORD", "replace_line", f"{row},", new_row)
                yield call("edit_listed_file", path, "printf", "%s", redacted)
    for pin in env.pins:
        if list_url_names([pin]) & private_names and (redacted := redact_pin(pin, private_names)) != pin:
            yield call(
                "edit_listed_file", "./.gpurig/environment", "replace_line", f"pin {pin}", f"pin {redacted}"
            )
