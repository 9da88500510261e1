"""A toolkit's rungs: nvcc, programs of our own on every GPU, and cuDNN."""

from collections.abc import Iterator, Sequence
from typing import Any

from gpurig.catalog import tables
from gpurig.catalog.rows import Architecture
from gpurig.checks.diagnoses import links, toolkits
from gpurig.checks.picture import Base, loader_of
from gpurig.checks.rungs.ladder import Gpu, Gpus, Ladder
from gpurig.deploys.cudnn_overlay import CudnnIn
from gpurig.deploys.site import Site
from gpurig.facts.paths import Same
from gpurig.facts.probe import Probe, fields
from gpurig.facts.receipts import ReceiptProbe
from gpurig.facts.system import MissingTools
from gpurig.inspection.installs import Install, InstallProbe
from gpurig.inspection.libraries import CacheProbe, FolderProbe
from gpurig.inspection.limit import Ran
from gpurig.inspection.trials import Compiled
from gpurig.report import APPLY, Finding
from gpurig.resolve.order import agree, at_least, major
from gpurig.resolve.target import Toolkit
from gpurig.templating import render
from gpurig.versions import numbers

_BUSY = "If other work fills the card, verify again later. Otherwise `sudo dmesg | grep NVRM` says more."


def probes(ladder: Ladder, site: Site, toolkit: Toolkit) -> list[Probe[Any]]:
    """What `check_toolkit` and `check_cudnn` will look at. Naming it ahead saves round trips."""
    path = site.path_of(toolkit)
    cudnn: list[Probe[Any]] = [
        ReceiptProbe(path, CudnnIn.receipt_folder),
        CacheProbe(),
        FolderProbe(f"{path}/{site.lib}"),
    ]
    return [
        InstallProbe(path, user=ladder.user),
        ReceiptProbe(path),
        Same(f"{site.prefix}/cuda", path),
        *cudnn,
    ]


def check_toolkit(ladder: Ladder, site: Site, toolkit: Toolkit) -> Install | None:
    """The toolkit, if it is sound."""
    see, path = ladder.session.observe, site.path_of(toolkit)
    install, receipt = see(InstallProbe(path, user=ladder.user)), see(ReceiptProbe(path))
    found = [*toolkits.changed(path, receipt), *toolkits.nvcc(install)]
    if not found and (install.version != toolkit.version or not (install.nvcc or install.managed)):
        there = f"CUDA {install.version}" if install.nvcc else "no toolkit with an nvcc"
        fix = "Install it there, or correct the stack's `path`." if toolkit.path else APPLY
        found.append(
            Finding(
                "toolkit-missing",
                "error",
                f"The stack has CUDA {toolkit.version}, and {path} is {there}.",
                fix,
            )
        )
    link = f"{site.prefix}/cuda"
    if (
        not found
        and toolkit is site.target.toolkits[0]
        and not site.system.is_mac
        and not see(Same(link, path))
    ):
        found.append(Finding("cuda-link-wrong", "error", f"{link} does not lead to {path}.", APPLY))
    if not found and install.nvcc is None:
        ladder.skip("nvcc", f"CUDA {toolkit.version}", "this toolkit has libraries only")
        return install
    return (
        install if ladder.judge("nvcc", f"CUDA {toolkit.version}", found, f"release {install.nvcc}") else None
    )


def check_programs(ladder: Ladder, base: Base, toolkit: Toolkit, install: Install | None, gpus: Gpus) -> None:
    called = f"CUDA {toolkit.version}"
    if not install or not install.nvcc:
        ladder.skip("kernel", called, "this toolkit has no nvcc" if install else "nvcc failed")
        return
    ladder.session.doing(f"compile and run with {called}")
    built, *queries = _try(ladder, install, "query.cpp", gpus.usable)
    cards = {
        gpu: fields(query.output)
        for gpu, query in zip(gpus.usable, queries, strict=False)
        if not query.status
    }
    targets = [
        flag for card in cards.values() for flag in _targets(card.get("capability", "0"), toolkit.version)
    ]
    runs: list[Ran] = []
    if not built.status:
        built, *runs = _try(ladder, install, "kernel.cu", list(cards), *dict.fromkeys(targets))
    if not ladder.judge(
        "kernel", f"compiled with {called}", _compiler(built, install, base), "a device query and a kernel"
    ):
        gpus = Gpus(why_none="the programs did not compile")
    if not gpus.usable:
        ladder.skip("kernel", f"run with {called}", gpus.why_none)
    for gpu, query in zip(gpus.usable, queries, strict=False):
        _check_gpu(ladder, called, gpu, query, dict(zip(cards, runs, strict=True)).get(gpu))


def _check_gpu(ladder: Ladder, called: str, gpu: Gpu, query: Ran, run: Ran | None) -> None:
    card, found = fields(query.output), []
    if not run or "capability" not in card:
        evidence = f"With {called}, the device query fails on {gpu}: {query.complaint}."
        found.append(Finding("device-query-fails", "error", evidence, "`gpurig doctor` looks for the cause."))
    elif run.status or "right" not in fields(run.output):
        found.append(
            Finding(
                "kernel-fails", "error", f"With {called}, a kernel fails on {gpu}: {run.complaint}.", _BUSY
            )
        )
    proof = f"capability {card.get('capability')}, {card.get('memory')} MiB; every result is right"
    ladder.judge("kernel", f"run with {called} on {gpu}", found, proof)


def _try(ladder: Ladder, install: Install, file: str, gpus: Sequence[Gpu], *flags: str) -> list[Ran]:
    compiler = (f"{install.path}/bin/nvcc", *flags, "-o", "program", file)
    indexes = " ".join(str(gpu.index) for gpu in gpus)
    # All runs together must end before the connection is given up for dead.
    seconds = min(60, 160 // max(1, len(gpus)))
    source = render(f"verify/{file}")
    return ladder.session.look_again(
        Compiled(file, source, install.libraries or "", indexes, seconds, compiler, user=ladder.user)
    )


def _targets(capability: str, cuda: str) -> list[str]:
    """Machine code, since a driver that is older than the toolkit cannot compile its PTX, and PTX for a
    card that is newer than the toolkit."""
    known = [row.capability for row in tables.load().rows(Architecture) if at_least(cuda, row.native_cuda)]
    fitting = [each for each in known if numbers(each) <= numbers(capability)]
    best = max(fitting, key=numbers, default=capability).replace(".", "")
    return [f"-gencode=arch=compute_{best},code={kind}_{best}" for kind in ("sm", "compute")]


def _compiler(built: Ran, install: Install, base: Base) -> Iterator[Finding]:
    if not built.status:
        return
    errors = [line.strip() for line in built.output.splitlines() if "error" in line or "fatal" in line]
    said = errors[0][:300].rstrip(".") if errors else built.complaint
    known = next(toolkits.compiler(install, base.site, "error"), None)
    if known:
        yield Finding(known.id, "error", f"{known.evidence} It says: {said}.", known.fix)
    else:
        evidence = f"The nvcc of {install} cannot compile a small program: {said}."
        fix = (
            'Its headers clash with this glibc. gpurig mends those of a toolkit from source = "nvidia".'
            if "exception specification" in said
            else "Install what it lacks, such as g++ or cuda-cudart-dev."
        )
        yield Finding("kernel-does-not-compile", "error", evidence, fix)


def check_cudnn(ladder: Ladder, site: Site, toolkit: Toolkit, *, load: bool) -> None:
    """Header, library and loader must agree. With `load`, a program also asks the library itself."""
    see, path, subject = ladder.session.observe, site.path_of(toolkit), f"of CUDA {toolkit.version}"
    install = see(InstallProbe(path, user=ladder.user))
    if not toolkit.cudnn and not install.cudnn:
        return
    folder = install.libraries or f"{path}/lib64"
    loader, receipt = loader_of(ladder.session, [folder]), see(ReceiptProbe(path, CudnnIn.receipt_folder))
    found = [
        *links.findings(loader.folders[folder], site.login.home, only="libcudnn"),
        *toolkits.cudnn(install, loader),
    ]
    found += toolkits.changed(path, receipt)
    if not found and toolkit.cudnn and not (install.cudnn and agree(install.cudnn, toolkit.cudnn.version)):
        evidence = f"The stack has cuDNN {toolkit.cudnn.version}, and {path} has {install.cudnn or 'none'}."
        found.append(Finding("cudnn-missing", "error", evidence, APPLY))
    if toolkit.cudnn:
        found = [Finding(each.id, each.severity, each.evidence, APPLY) for each in found]
    proof = f"header and library are {install.cudnn}"
    if not found and install.cudnn and not site.system.is_mac:
        soname = f"libcudnn.so.{major(install.cudnn)}"
        if site.system_wide and not loader.find(soname):
            found.append(Finding("loader-cache-stale", "error", f"The loader's cache lacks {soname}.", APPLY))
        elif load and not see(MissingTools(("cc",))):
            found, proof = _loaded(ladder, install.cudnn, folder, soname, proof)
    ladder.judge("cudnn", subject, found, proof)


def _loaded(ladder: Ladder, header: str, folder: str, soname: str, proof: str) -> tuple[list[Finding], str]:
    compiler = ("cc", "-o", "program", "cudnn.c", "-ldl")
    trial = Compiled(
        "cudnn.c", render("verify/cudnn.c", soname=soname), folder, "0", 60, compiler, user=ladder.user
    )
    built, *runs = ladder.session.look_again(trial)
    if not runs:
        return [], f"{proof}; it was not loaded, since cc fails: {built.complaint}"
    if runs[0].status:
        evidence = f"{folder}/{soname} cannot be loaded: {runs[0].complaint}."
        return [
            Finding("cudnn-does-not-load", "error", evidence, "Install what it lacks, or cuDNN again.")
        ], proof
    if not (number := int(fields(runs[0].output).get("loaded", 0))):
        return [], f"{proof}; it loads, but does not tell its version"
    # cuDNN 9 has two digits for its minor version, and the earlier ones have one.
    first, rest = divmod(number, 10000 if number >= 90000 else 1000)
    if (version := f"{first}.{rest // 100}.{rest % 100}") != header:
        evidence = f"cuDNN's header says {header}, and {folder}/{soname} says {version} when it is loaded."
        return [Finding("cudnn-header-differs", "error", evidence, "Install cuDNN again.")], proof
    return [], f"header, library and loader have {version}"
