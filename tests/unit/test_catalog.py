import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from gpurig.catalog import rows, tables
from gpurig.catalog.gpus import UnknownCard, identify
from gpurig.catalog.tables import TABLES, Catalog
from gpurig.cli.catalog import catalog as command
from gpurig.errors import InputError
from gpurig.resolve.machine import Machine
from gpurig.resolve.resolver import resolve
from gpurig.stack.loader import parse

CATALOG = Catalog()
CHECKOUT = Path(__file__).parents[2]
CAPTURES = CHECKOUT.parent / "shared" / "facts" / "data" / "nvidia-smi" / "xml"


@pytest.mark.parametrize("kind", TABLES.values(), ids=TABLES)
def test_rows_are_unique_and_their_sources_are_documented(kind):
    found = CATALOG.rows(kind)
    keys = [tuple(str(getattr(row, column)) for column in kind.key) for row in found]
    assert len(set(keys)) == len(keys) > 0
    manual = (CHECKOUT / "docs" / "versions.md").read_text()
    sources = {re.sub("^write-up-.*", "write-up-NAME", key) for row in found for key in row.source.split()}
    assert [key for key in sources if f"`{key}`" not in manual] == []


def test_tables_refer_only_to_what_the_others_have():
    capabilities = {row.capability for row in CATALOG.rows(rows.Architecture)}
    assert {row.capability for row in CATALOG.rows(rows.Gpu)} <= capabilities
    branches = {row.branch: set(row.modules) for row in CATALOG.rows(rows.DriverBranch)}
    assert all(set(row.modules) <= branches[row.branch] for row in CATALOG.rows(rows.PackagedDriver))
    cudas = {row.release.rpartition(".")[0] for row in CATALOG.rows(rows.Cuda)}
    assert {row.cuda for row in (*CATALOG.rows(rows.GpuBuild), *CATALOG.rows(rows.TestedBuild))} <= cudas


@pytest.mark.parametrize(
    ("given", "capability"),
    [
        ("GTX 1080 Ti", "6.1"),
        ("gtx1080ti", "6.1"),
        ("10DE:1B06", "6.1"),
        ("NVIDIA Corporation GP102 [GeForce GTX 1080 Ti]", "6.1"),
        ("NVIDIA A100-SXM4-80GB", "8.0"),
        ("a100 80gb", "8.0"),
        ("A10", "8.6"),
        ("Tesla K80", "3.7"),
        ("Quadro 600", "2.1"),
        ("GT 1030", "6.1"),
        ("T4", "7.5"),
        ("Tesla V100-SXM2-16GB", "7.0"),
        ("NVIDIA H100 80GB HBM3", "9.0"),
        ("GeForce GTX 1070 with Max-Q Design", "6.1"),
        ("RTX 6000 Ada", "8.9"),
        ("Quadro RTX 8000", "7.5"),
        ("5090", "12.0"),
        ("B200", "10.0"),
        ("sm_86", "8.6"),
    ],
)
def test_cards_are_found_as_people_name_them(given, capability):
    assert identify(given, CATALOG).architecture.capability == capability


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("Titan X", "different cards"),
        ("GT 730", "different cards"),
        ("RTX 9090", "Similar names: GeForce RTX"),
        ("10de:ffff", "add a row"),
        ("99.0", "architectures.csv"),
        ("", "not in the catalog"),
    ],
)
def test_a_card_that_cannot_be_told_gets_a_message(given, message):
    with pytest.raises(UnknownCard, match=message):
        identify(given, CATALOG)


@pytest.mark.skipif(not CAPTURES.exists(), reason="the reference material is not beside this checkout")
def test_real_cards_have_one_capability_by_name_and_by_id():
    pattern = r"(?s)<product_name>([^<]+)<.*?<pci_device_id>(?:0x)?(\w{4})10DE<"
    cards = {card for path in CAPTURES.iterdir() for card in re.findall(pattern, path.read_text())}
    assert len(cards) >= 5
    for name, device in cards:
        if name == "Graphics Device":  # what a driver calls a card that is newer than itself
            continue
        assert identify(name, CATALOG).capability == identify(f"10de:{device}", CATALOG).capability, name


def test_users_add_and_override_rows(tmp_path):
    (tmp_path / "gpus.csv").write_bytes(
        b"\xef\xbb\xbfname, capability, pci_id, source,\r\n# ours\r\n\r\n"
        b"RTX 9090, 12.0, 10DE:FFFF, the box,\r\nMislabelled,3.0,10de:1b06,me\r\n"
        b"Titan X,6.1,,me\r\nOurs,7.5,,me\r\n"
    )
    (tmp_path / "cuda.csv").write_text(
        "release,driver,min_driver,max_gcc,min_capability,manifest,source\n14.0.1,640,640,16,8.0,yes,notes\n"
    )
    own = Catalog(tmp_path)
    found = [identify(name, own).capability for name in ("rtx9090", "10de:1b06", "titan x", "ours")]
    assert found == [(12, 0), (3, 0), (6, 1), (7, 5)]
    machine = Machine("debian", "13", gpus=("10de:ffff",), driver="640.10")
    assert resolve(parse({"cuda": {}}), machine, own).toolkits[0].release == "14.0.1"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("gpus.csv", b"name,capability,source\nA,fast,me\n", "line 2: capability is 'fast'"),
        ("gpus.csv", b"name,capability,source\nA,8.6\n", "line 2: fill in source"),
        ("gpus.csv", b"name,capability,source\nA,8,6,me\n", "Quote a cell"),
        ("gpus.csv", b"name;capability;source\n", "separated by commas"),
        ("gpus.csv", b"name,source\n", "no column capability"),
        ("gpus.csv", b'name,capability,source\n"A,8.6,me\n', "not valid CSV"),
        ("gpus.csv", "name".encode("utf-16"), "not UTF-8"),
        ("gpu.csv", b"", "no such table"),
    ],
)
def test_bad_files_name_the_place_and_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        Catalog(tmp_path).rows(rows.Gpu)


def test_a_named_folder_must_exist(tmp_path, monkeypatch):
    monkeypatch.setenv("GPURIG_CATALOG", str(tmp_path / "typo"))
    with pytest.raises(InputError, match="not a folder"):
        tables.load()


def test_the_command_lists_filters_and_prints_files_that_can_be_read_back(tmp_path):
    def run(*arguments):
        return CliRunner().invoke(command, arguments, env={"GPURIG_CATALOG": str(tmp_path)}).stdout

    assert re.search(r"^cudnn +\d+", run(), re.MULTILINE)
    assert "10de:1b06" in run("gpus", "1080ti")
    assert {row["capability"] for row in json.loads(run("gpus", "1080ti", "--json"))["rows"]} == {"6.1"}
    for name, kind in TABLES.items():
        (tmp_path / f"{name}.csv").write_text(run(name, "--csv"))
        assert len(Catalog(tmp_path).rows(kind)) == len(CATALOG.rows(kind))
