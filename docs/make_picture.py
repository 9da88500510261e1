"""Draws what `gpurig plan` shows for a test host, whose card is a stand-in in sysfs."""

import io
import re
import tempfile
from contextlib import closing
from pathlib import Path

from rich.console import Console
from rich.text import Text

from tests.lab.cli import Gpurig
from tests.lab.hosts import Lab

COLUMNS = 112

with tempfile.TemporaryDirectory() as folder, closing(Lab()) as lab:
    host = lab.start("kernel")
    host.pretend(gpus=["1b06"], modules=["nouveau"])
    host.ssh("sed -i 's/ main$/ main contrib non-free non-free-firmware/' /etc/apt/sources.list")
    gpurig = Gpurig(lab, Path(folder))
    gpurig.environment["COLUMNS"] = str(COLUMNS)
    gpurig.file = "pytorch"
    status, shown = gpurig.on_a_terminal(gpurig.command("plan", "gpu1"), {})
    assert status == 3, shown

console = Console(record=True, width=COLUMNS, file=io.StringIO())
console.print("$ gpurig plan gpu1 pytorch", style="bold", highlight=False)
console.print(Text.from_ansi(shown.replace("\r\n", "\n").rstrip()))
# The picture must not load a font from anywhere.
picture = re.sub(r"(?s)@font-face \{.*?\}", "", console.export_svg(title="gpurig", unique_id="plan"))
Path(__file__).with_name("plan.svg").write_text(picture)
