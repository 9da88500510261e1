"""The resolver against a brute-force search that shares nothing with it but the catalog's files."""

import csv
import itertools
from datetime import date
from functools import cache

from hypothesis import event, given, seed, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from gpurig.catalog.tables import DATA, Catalog
from gpurig.errors import ImpossibleStack
from gpurig.resolve.machine import Machine
from gpurig.resolve.nearest import alternatives
from gpurig.resolve.resolver import resolve
from gpurig.resolve.site import Site
from gpurig.stack.loader import parse

CATALOG = Catalog()
PLATFORM = "linux-x86_64"


@cache
def table(name):
    with (DATA / f"{name}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


@cache
def v(text):
    return tuple(int(part) for part in text.removesuffix("+PTX").split(".")) if text else ()


def starts(version, prefix):
    return v(version)[: len(v(prefix))] == v(prefix)


@cache
def contains(specifier, version):
    return SpecifierSet(specifier).contains(version)


CUDAS = sorted({".".join(row["release"].split(".")[:2]) for row in table("cuda")}, key=v)


@cache
def releases_of(cuda):
    return [row for row in table("cuda") if starts(row["release"], cuda)]


@cache
def cudnn_floor(version):
    series = max(v(row["release"])[:2] for row in table("cudnn") if v(row["release"])[:2] <= v(version)[:2])
    return min(v(row["min_capability"]) for row in table("cudnn") if v(row["release"])[:2] == series)


@cache
def builds_of(package, version):
    return [
        row
        for row in table("builds")
        if row["package"] == package and PLATFORM in row["platforms"] and contains(row["versions"], version)
    ]


class World:
    """Every rule of the catalog, as a plain predicate."""

    def __init__(self, tables, machine):
        self.tables, self.machine = tables, machine
        capabilities = {row["capability"] for row in table("gpus") if row["pci_id"] in machine.gpus}
        self.cards = [row for row in table("architectures") if row["capability"] in capabilities]
        self.glibc = next(v(row["glibc"]) for row in table("systems") if self.is_this_os(row))

    def is_this_os(self, row):
        return (row["os"], row["os_version"]) == (self.machine.os, self.machine.os_version)

    def drives(self, version, modules):
        branch = next(row for row in table("drivers") if starts(version, row["branch"]))
        return all(
            v(card["capability"]) >= v(branch["min_capability"])
            and v(version) >= v(card["min_driver"])
            and modules in (None, *card["modules"].split())
            for card in self.cards
        )

    def drivers(self):
        """(branch to install, modules, version that runs)"""
        wanted, installed = self.tables.get("driver"), self.machine.driver
        latest = {row["branch"]: row["latest"] for row in table("drivers")}
        if wanted is None:
            if installed:
                return [(None, None, installed)] if self.drives(installed, None) else []
            return [
                (None, None, row["latest"])
                for row in table("drivers")
                if any(self.drives(row["latest"], modules) for modules in row["modules"].split())
            ]
        repositories = [
            row
            for row in table("nvidia-repos")
            for name in (row["os"], *["rocky", "almalinux"] * (row["os"] == "rhel"))
            if self.is_this_os(row | {"os": name})
        ]
        in_repo = [branch for row in repositories for branch in row["branches"].split()]
        offered = [*filter(self.is_this_os, table("distro-drivers"))]
        offered += [row for row in table("drivers") if row["branch"] in in_repo]
        found = [
            (
                row["branch"],
                modules,
                installed if starts(installed or "0", row["branch"]) else latest[row["branch"]],
            )
            for row in offered
            for modules in row["modules"].split()
        ]
        if installed and all(version != installed for _, _, version in found):
            found.append((None, None, installed))
        return [
            (branch, modules, version)
            for branch, modules, version in found
            if self.drives(version, modules)
            and (wanted["version"] == "auto" or starts(version, wanted["version"]))
            and wanted["modules"] in ("auto", modules)
        ]

    def cuda_runs(self, row, driver):
        return v(driver) >= v(row["min_driver"]) and all(
            v(card["capability"]) >= v(row["min_capability"]) and v(row["release"]) >= v(card["min_cuda"])
            for card in self.cards
        )

    def cudnn_runs(self, version):
        return all(
            v(card["capability"]) >= cudnn_floor(version) and v(version) >= v(card["min_cudnn"])
            for card in self.cards
        )

    def build_runs(self, build, driver):
        def covers(target, card):
            return v(target) <= card and ("PTX" in target or v(target)[0] == card[0])

        targets = build["capabilities"].split()
        return (
            self.cuda_runs(releases_of(build["cuda"])[0], driver)
            and not (build["bundled"] and build["cudnn"] and not self.cudnn_runs(build["cudnn"]))
            and all(
                not targets or any(covers(t, v(card["capability"])) for t in targets) for card in self.cards
            )
        )

    def wheels(self, env, driver):
        """(version, Python, build or None) of everything that satisfies an environment."""
        package, _, pin = env["packages"][0].partition("==")
        day = str(env.get("as_of", date.max))
        asked = [
            row
            for row in table("releases")
            if row["package"] == package and pin in ("", row["version"]) and row["released"] <= day
        ]
        on_gpu = package == "tensorflow-gpu" or (
            self.cards and any(builds_of(package, r["version"]) for r in asked)
        )
        for release in asked:
            if PLATFORM not in (release["platforms"] or PLATFORM) or v(release["glibc"]) > self.glibc:
                continue
            if "python" in env:
                fits = env["python"] in release["python"].split() or not release["platforms"]
                pythons = [env["python"]] if fits else []
            else:
                pythons = [
                    row["version"]
                    for row in table("python")
                    if row["version"] in release["python"].split()
                    and row["platforms"]
                    and row["released"] <= day
                ]
            for build in builds_of(package, release["version"]) if on_gpu else [None]:
                if not build or self.build_runs(build, driver):
                    yield from ((release["version"], python, build) for python in pythons)

    def needs(self, build):
        """(toolkit, oldest cuDNN, first cuDNN that is too new, nvcc), for each toolkit that would do."""
        if not build or build["bundled"]:
            return {None}
        built = v(build["cuda"])
        below = v(build["cudnn_below"]) or (v(build["cudnn"])[0] + 1,)
        return {
            (cuda, v(build["cudnn"]), below, bool(build["compiler"]))
            for cuda in CUDAS
            if v(cuda) == built or (built >= (11, 1) and v(cuda)[0] == built[0] and v(cuda) > built)
        }

    def toolkits(self, cuda, listed, needs, driver):
        """(source, cuDNN or None) of every way to install one toolkit."""
        needs = [need for need in needs if need and need[0] == cuda]
        wanted = listed.get("cudnn") if listed else None
        for source in [listed["source"]] if listed else ["nvidia", "conda-forge"]:
            conda = [row for row in table("conda-forge") if v(row["glibc"]) <= self.glibc]
            if source == "nvidia":
                present = any(self.cuda_runs(row, driver) for row in releases_of(cuda))
                rows = [
                    (row["release"], row["cuda"]) for row in table("cudnn") if row["platform"] == PLATFORM
                ]
            else:
                known = any(
                    row["package"] in ("cuda-nvcc", "cudatoolkit") and row["version"] == cuda for row in conda
                )
                present = (
                    (known or (listed and listed["version"] == cuda))
                    and self.cuda_runs(releases_of(cuda)[0], driver)
                    and (v(cuda) >= (12,) or not any(need[3] for need in needs))
                )
                rows = [(row["version"], row["cuda"]) for row in conda if row["package"] == "cudnn"]
            if present and not wanted and not needs:
                yield source, None
            elif present:
                for cudnn, made_for in rows:
                    if (
                        starts(cuda, made_for)
                        and (wanted in (None, "auto") or starts(cudnn, wanted))
                        and self.cudnn_runs(cudnn)
                        and all(oldest <= v(cudnn) < below for _, oldest, below, _ in needs)
                    ):
                        yield source, cudnn

    def has_answer(self):
        listed = self.tables.get("cuda")
        own = (
            [c for c in CUDAS if listed["version"] == "auto" or starts(c, listed["version"])]
            if listed
            else [None]
        )
        for driver in {version for _, _, version in self.drivers()}:
            per_env = [
                {need for _, _, build in self.wheels(env, driver) for need in self.needs(build)}
                for env in self.tables["env"].values()
            ]
            for needs, mine in itertools.product(itertools.product(*per_env), own):
                versions = {need[0] for need in needs if need} | ({mine} - {None})
                if all(any(self.toolkits(c, listed if c == mine else None, needs, driver)) for c in versions):
                    return True
        return False

    def uses_gpu(self):
        return bool("driver" in self.tables or "cuda" in self.tables or self.tables["env"])

    def accepts(self, target):
        installs = target.driver and target.driver.source != "installed"
        chosen = (target.driver.branch, target.driver.modules) if installs else (None, None)
        return any(
            self.fits(target, driver) for *installs, driver in self.drivers() if tuple(installs) == chosen
        )

    def fits(self, target, driver):
        needs = []
        for env in target.envs:
            wanted = self.tables["env"][env.name]
            package, _, version = env.constraints[0].partition("==")
            backend = env.torch_backend or ""
            extra = "".join(env.extra_packages).removeprefix(package).strip("[]")
            matching = [
                need
                for *identity, build in self.wheels(wanted, driver)
                if identity == [version, env.python]
                and (backend, extra)
                == ((build["backend"], build["extra"]) if build else ("cpu" * (package == "torch"), ""))
                for need in self.needs(build)
                if (need and need[0]) == env.cuda
            ]
            if not matching:
                return False
            needs.append(matching)
        listed = self.tables.get("cuda")
        if (
            listed
            and listed["version"] != "auto"
            and not starts(target.toolkits[0].version, listed["version"])
        ):
            return False
        if not {env.cuda for env in target.envs} <= {None, *(toolkit.version for toolkit in target.toolkits)}:
            return False
        return any(
            all(
                ("conda-forge" if t.origin == "conda-forge" else "nvidia", t.cudnn and t.cudnn.version)
                in self.toolkits(t.version, None if index else listed, together, driver)
                for index, t in enumerate(target.toolkits)
            )
            for together in itertools.product(*needs)
        )


def maybe(values):
    return st.one_of(st.none(), st.sampled_from(values))


def given_only(**values):
    return {key: value for key, value in values.items() if value is not None}


@st.composite
def envs(draw):
    package = draw(st.sampled_from(["torch", "tensorflow", "tensorflow-gpu", "jax", "theano"]))
    pin = draw(maybe([row["version"] for row in table("releases") if row["package"] == package]))
    return given_only(
        packages=[f"{package}=={pin}" if pin else package],
        python=draw(st.sampled_from([None] * 8 + ["2.7", "3.6", "3.8", "3.10", "3.13"])),
        as_of=draw(st.sampled_from([None] * 8 + [date(year, 6, 1) for year in (2017, 2019, 2022, 2025)])),
    )


@st.composite
def toolkits(draw):
    source = draw(st.sampled_from(["nvidia", "nvidia", "conda-forge"]))
    # Any version that is spelled out for conda-forge goes ahead, so there is no rule to test there.
    cudnns = ["auto", "auto"] + (["6.0", "7", "8", "8.9", "9", "9.10.2"] if source == "nvidia" else [])
    version = draw(st.one_of(st.sampled_from(["auto", "10", "11", "12"]), st.sampled_from(CUDAS)))
    return given_only(version=version, source=source, cudnn=draw(maybe(cudnns)))


ONE_CARD_PER_CAPABILITY = list({row["capability"]: row["pci_id"] for row in table("gpus")}.values())
DRIVERS = st.fixed_dictionaries(
    {
        "version": st.sampled_from(["auto"] * 5 + ["470", "535", "580"]),
        "modules": st.sampled_from(["auto"] * 4 + ["open", "proprietary"]),
    }
)
STACKS = st.builds(
    given_only,
    driver=st.one_of(st.none(), DRIVERS),
    cuda=st.one_of(st.none(), toolkits()),
    env=st.dictionaries(st.sampled_from("ab"), envs()),
)
MACHINES = st.builds(
    lambda system, gpus, driver: Machine(*system.split(), gpus=gpus, driver=driver),
    st.sampled_from(["ubuntu 24.04", "ubuntu 22.04", "ubuntu 16.04", "debian 12", "debian 13", "rocky 8"]),
    st.sampled_from([1, 1, 1, 2, 0]).flatmap(
        lambda n: st.tuples(*[st.sampled_from(ONE_CARD_PER_CAPABILITY)] * n)
    ),
    st.one_of(st.none(), st.none(), st.sampled_from([row["latest"] for row in table("drivers")])),
)


@seed(3)
@settings(max_examples=500, deadline=None, database=None)
@given(STACKS, MACHINES)
def test_answers_keep_every_rule_and_refusals_have_no_answer(tables, machine):
    world = World(tables, machine)
    if not world.uses_gpu():
        return
    try:
        target = resolve(parse(tables), machine, CATALOG)
    except ImpossibleStack as refusal:
        event("refused")
        assert not world.has_answer(), str(refusal)
        assert len(refusal.chain) >= 2
    else:
        event("answered")
        assert world.accepts(target), target.choices


@seed(3)
@settings(max_examples=40, deadline=None, database=None)
@given(STACKS, MACHINES)
def test_the_stacks_that_a_refusal_offers_work(tables, machine):
    stack = parse(tables)
    try:
        resolve(stack, machine, CATALOG)
    except ImpossibleStack:
        for alternative in alternatives(Site(stack, machine, CATALOG)):
            assert alternative.stack != stack
            assert len(resolve(alternative.stack, machine, CATALOG).envs) == len(stack.env)
