"""python -m bench [CASE...]: measures, and writes the figures into docs/performance.md."""

import compileall
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from bench import page
from bench.cases import CASES
from bench.fleet import Fleet
from tests.lab import images
from tests.lab.cli import CHECKOUT

if unknown := set(sys.argv[1:]) - CASES.keys():
    sys.exit(f"There is no case {min(unknown)}. The cases are: {', '.join(CASES)}.")
if reason := images.why_not():
    sys.exit(reason)
# As pip does when it installs a package.
compileall.compile_dir(CHECKOUT / "src", quiet=1)
for name in sys.argv[1:] or CASES:
    with tempfile.TemporaryDirectory() as folder:
        fleet = Fleet(Path(folder))
        with closing(fleet.lab):
            print(page.update(name, CASES[name](fleet)), flush=True)
