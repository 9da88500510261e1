"""Solves one request for conda packages: JSON in, JSON out. Exit status 2 means that there is no solution."""

import asyncio
import json
import sys
import tempfile
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import rattler
from rattler.exceptions import InvalidMatchSpecError, SolverError


async def solve(request: dict[str, Any], scratch: str) -> list[dict[str, Any]]:
    as_of = request["as_of"] and datetime.combine(date.fromisoformat(request["as_of"]), time.max, UTC)
    # rattler's cache notes the channel's address, password and all.
    cache = scratch if "@" in request["channel"] else request["cache"]
    records = await rattler.solve(
        [request["channel"]],
        request["specs"],
        gateway=rattler.Gateway(cache_dir=Path(cache)),
        platforms=[request["subdir"], "noarch"],
        virtual_packages=[
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in request["virtual"].items()
        ],
        exclude_newer=as_of,
    )
    by_name = {record.name.normalized: record for record in records}
    ordered = [by_name[each.name.normalized] for each in rattler.PackageRecord.sort_topologically([*records])]
    mirror = request["channel"] if urlsplit(request["channel"]).scheme else None
    return [
        {
            "name": f"{record.subdir}/{record.file_name}",
            "location": f"{mirror}/{record.subdir}/{record.file_name}" if mirror else record.url,
            "sha256": (record.sha256 or b"").hex(),
            "size": record.size or 0,
        }
        for record in ordered
    ]


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory() as folder:
            json.dump(asyncio.run(solve(json.load(sys.stdin), folder)), sys.stdout)
    except Exception as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, SolverError | InvalidMatchSpecError) else 1)
