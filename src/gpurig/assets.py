"""Finds the folders that live at the top of a checkout and inside an installed package."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "_data" if (_PACKAGE / "_data").is_dir() else _PACKAGE.parents[1]

TEMPLATES = _ROOT / "templates"
STACKS = _ROOT / "deploys" / "stacks"


def built_in_stacks() -> list[str]:
    return sorted(path.stem for path in STACKS.glob("*.toml"))
