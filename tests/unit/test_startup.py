"""Start-up files are read, not run. A real shell says whether they were read rightly."""

import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from gpurig.inspection.startup import Assignment, Variables

NAMES = ["LD_LIBRARY_PATH", "CUDA_HOME"]
PIECES = [
    "/a",
    ":",
    "$HOME",
    "${CUDA_HOME}",
    "${LD_LIBRARY_PATH}",
    "${LD_LIBRARY_PATH:+:${LD_LIBRARY_PATH}}",
    "${CUDA_HOME:-/b}",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=3).map("".join)
WORDS = st.builds(lambda text, quote: f"{quote}{text}{quote}", TEXTS, st.sampled_from(["", '"', "'"]))
LINES = st.builds(
    lambda name, start, words, end: f"export {name}={start}{''.join(words)}{end}",
    st.sampled_from(NAMES),
    st.sampled_from(["", "~/x/"]),
    st.lists(WORDS, max_size=2),
    st.sampled_from(["", " # note", "; true"]),
)


def after(*lines):
    return Variables({"HOME": "/home/u"}).after(
        Assignment(f"file{index}", line) for index, line in enumerate(lines)
    )


@settings(max_examples=200)
@given(st.lists(LINES, max_size=4))
def test_assignments_end_as_they_do_in_bash(lines):
    script = "\n".join([*lines, *(f'printf "%s\\n" "${name}"' for name in NAMES)])
    real = subprocess.run(
        ["/bin/bash", "-c", script],
        env={"HOME": "/home/u"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert [after(*lines).values.get(name, "") for name in NAMES] == real.stdout.splitlines()


def test_what_cannot_be_known_is_not_guessed():
    seen = after("LD_LIBRARY_PATH=$CONDA_PREFIX/lib:/a:$OTHER", "CUDA_HOME=$(dirname x)", 'CUDA_HOME="`pwd`"')
    assert (seen.folders("LD_LIBRARY_PATH"), "CUDA_HOME" in seen.values) == (["/a"], False)
    assert "" not in seen.values["LD_LIBRARY_PATH"].split(":")


def test_an_element_is_blamed_on_the_file_that_added_it():
    seen = after("LD_LIBRARY_PATH=/a:$LD_LIBRARY_PATH", "LD_LIBRARY_PATH=/b:$LD_LIBRARY_PATH")
    assert [seen.place("LD_LIBRARY_PATH", each) for each in ("", "/a", "/b")] == ["file0", "file0", "file1"]
