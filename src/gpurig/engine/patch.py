"""Patches gevent in. Import this first."""

from importlib import metadata
from typing import Any

from gevent import monkey

# gevent looks for plug-ins some twenty times, and each look reads every installed package.
_scan: Any = metadata.entry_points
metadata.entry_points = _scan().select
try:
    monkey.patch_all()
finally:
    metadata.entry_points = _scan
