"""An environment's rungs: its Python starts, and each framework computes rightly on the CPU and every GPU."""

import re
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gpurig.checks.diagnoses import envs, toolkits
from gpurig.checks.picture import Base, loader_of
from gpurig.checks.rungs.ladder import Gpu, Gpus, Ladder
from gpurig.checks.rungs.packages import has_upgrades, list_violations
from gpurig.deploys.envs import path_of
from gpurig.deploys.hand_built import list_differences
from gpurig.deploys.pythons import env_keys, requirements_of
from gpurig.deploys.site import Site
from gpurig.deploys.source_builds import wheels_for
from gpurig.facts.receipts import PinsProbe, ReceiptProbe
from gpurig.inspection.limit import Ran
from gpurig.inspection.pythons import PythonProbe
from gpurig.inspection.startup import Variables
from gpurig.inspection.trials import Numerics
from gpurig.report import APPLY, Finding, Timing
from gpurig.resolve.target import Env as ResolvedEnv
from gpurig.stack.model import Env
from gpurig.templating import render

FRAMEWORKS = frozenset({"torch", "tensorflow", "jax", "theano"})
_PASSED_ON = ("PATH", "LD_LIBRARY_PATH", "CUDA_HOME")
_OPERATIONS = 2
_PACKAGE_PREFIXES = {"torch": ("torch", "pytorch"), "tensorflow": ("tensorflow", "tf-nightly")}
_CPU_ONLY = Gpus(why_none="the stack has this environment on the CPU")


@dataclass(frozen=True)
class Subject:
    name: str
    path: str
    wanted: Env
    variables: Variables  # of the shell that it is started from
    by_hand: bool = False

    def is_cpu_only(self, framework: str) -> bool:
        """Whether the stack asks for no GPU. Another package's CPU build, such as faiss-cpu, does not."""
        prefixes = _PACKAGE_PREFIXES.get(framework, (framework,))
        requirements = (line.lower() for line in (*self.wanted.packages, *self.wanted.conda))
        return self.wanted.cuda == "none" or any(
            line.startswith(prefixes) and re.search(r"[-+]cpu\b", line) for line in requirements
        )


def diagnose_managed(ladder: Ladder, site: Site, env: ResolvedEnv) -> Iterator[Finding]:
    """Compare an environment that gpurig installs with the stack, the lock and its own receipt."""
    observe, path = ladder.session.observe, path_of(site, env)
    locked = site.pins(path)
    receipt = observe(ReceiptProbe(path))
    if receipt.key not in env_keys(env, wheels_for(site, env)):
        state = "is not what the stack now asks for" if receipt.ours else "is not installed"
        yield Finding("env-missing", "error", f"env.{env.name} {state}.", APPLY)
        return
    if locked and not locked.same_as(observe(PinsProbe(path))):
        yield Finding("env-missing", "error", f"env.{env.name} is not what the lock pins.", APPLY)
    if not receipt.drift:
        return
    actual = python.distributions if (python := observe(PythonProbe(path, user=ladder.user))) else ()
    recorded = site.envs[env.name].installed.packages if env.name in site.envs else {}
    requirements = [*requirements_of(env), *env.constraints, *(locked.requirements if locked else ())]
    yield from _report_violations(env.name, list(list_violations(actual, recorded, requirements)), APPLY)
    # Users upgrade packages that nothing pins, and the numbers decide whether that did harm.
    yield from toolkits.changed(path, receipt, "warning" if has_upgrades(actual, recorded) else "error")


def diagnose_unmanaged(ladder: Ladder, env: Subject) -> Iterator[Finding]:
    """Compare an environment that the stack names by `path` with the stack."""
    if python := ladder.session.observe(PythonProbe(env.path, user=ladder.user)):
        fix = "Change it by hand, or take its `path` out of the stack."
        yield from _report_violations(env.name, list(list_differences(python, env.wanted)), fix)


def _report_violations(name: str, violations: Sequence[str], fix: str) -> Iterator[Finding]:
    if violations:
        more = f"; and {len(violations) - 5} more" if violations[5:] else ""
        evidence = f"env.{name} differs from the stack: {'; '.join(violations[:5])}{more}."
        yield Finding("env-packages-differ", "error", evidence, fix)


def check_python(ladder: Ladder, env: Subject, found: Sequence[Finding] = ()) -> list[str] | None:
    """Its frameworks, if it starts."""
    if any(finding.severity == "error" for finding in found):
        ladder.judge("environment", env.name, found, "")
        return None
    ended, results = _numerics(ladder, env, None)
    if not results:
        evidence = f"{env.path}/bin/python does not start: {ended.complaint}."
        broken = Finding(
            "env-python-fails", "error", evidence, "Make the environment anew." if env.by_hand else APPLY
        )
        ladder.judge("environment", env.name, [broken, *found], "")
        return None
    ladder.judge("environment", env.name, found, f"Python {results[0]['python']}")
    return list(results[0]["frameworks"])


def check_numbers(
    ladder: Ladder, base: Base, env: Subject, frameworks: Sequence[str], host_gpus: Gpus
) -> None:
    if not frameworks:
        ladder.skip("numbers", env.name, "it has no PyTorch, TensorFlow, JAX or Theano")
    for framework in frameworks:
        gpus = _CPU_ONLY if env.is_cpu_only(framework) else host_gpus
        called = f"{framework} in {env.name}"
        ladder.session.doing(f"compute with {called}")
        first = next(iter(gpus.usable), None)
        ended, results = _numerics(ladder, env, first, framework)
        if not results and not gpus.usable and "libcuda.so" in ended.output:
            ladder.skip("numbers", called, f"it cannot be imported without a driver, and {gpus.why_none}")
            continue
        sound = _judge(ladder, base, env, framework, None, ended, results)
        if not sound or not first:
            ladder.skip("numbers", f"{called} on the GPU", gpus.why_none if sound else "it failed on the CPU")
        if sound and not first:
            ladder.timings += [
                Timing(env.name, framework, each["operation"], each["seconds"]) for each in results
            ]
        for gpu in gpus.usable if sound else ():
            if gpu is not first:
                ended, results = _numerics(ladder, env, gpu, framework)
            _judge(ladder, base, env, framework, gpu, ended, results)


def _numerics(
    ladder: Ladder, env: Subject, gpu: Gpu | None, *framework: str
) -> tuple[Ran, list[dict[str, Any]]]:
    given = {name: env.variables.values[name] for name in _PASSED_ON if name in env.variables.values}
    # macOS takes this one from every program of its own, so the login shell could not show it.
    given["DYLD_LIBRARY_PATH"] = given.get("LD_LIBRARY_PATH", "")
    given |= {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": str(gpu.index) if gpu else ""}
    arguments = (*framework, "gpu" if gpu else "cpu") if framework else ()
    command = (
        *(f"{name}={value}" for name, value in given.items()),
        f"{env.path}/bin/python",
        "numerics.py",
        *arguments,
    )
    return ladder.session.look_again(Numerics(render("verify/numerics.py"), command, user=ladder.user))


def _judge(
    ladder: Ladder,
    base: Base,
    env: Subject,
    framework: str,
    gpu: Gpu | None,
    ended: Ran,
    results: list[dict[str, Any]],
) -> bool:
    called = f"{framework} in {env.name} on {gpu or 'the CPU'}"
    own = [result for result in results if result["device"] == ("gpu" if gpu else "cpu")]
    if fault := _fault(called, own, ended):
        return ladder.judge("numbers", called, [fault, *_causes(ladder, base, env)], "")
    if not gpu:
        return ladder.judge(
            "numbers", called, [], ", ".join(f"{r['operation']} {_ms(r['seconds'])}" for r in own)
        )
    timings = [
        Timing(
            env.name,
            framework,
            on_gpu["operation"],
            on_cpu["seconds"],
            str(gpu),
            on_gpu["seconds"],
            _ratio(on_cpu, on_gpu),
        )
        for on_cpu, on_gpu in zip(results, own, strict=False)
    ]
    ladder.timings += timings
    proof = ", ".join(
        f"{t.operation} {_ms(t.gpu_seconds or 0)} ({t.speed_up:g}x the CPU's speed)" for t in timings
    )
    return ladder.judge("numbers", called, [], proof)


def _ratio(on_cpu: dict[str, Any], on_gpu: dict[str, Any]) -> float:
    return round(float(on_cpu["seconds"] / max(on_gpu["seconds"], 1e-6)), 1)


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:.{2 if seconds < 0.01 else 0}f} ms"


def _fault(called: str, results: list[dict[str, Any]], ended: Ran) -> Finding | None:
    last = results[-1] if results else {}
    if why := last.get("fallback"):
        fix = 'Install its GPU build and the libraries that it needs, or put cuda = "none" in its table.'
        return Finding("cpu-fallback", "error", f"{called} would fall back to the CPU: {why}.", fix)
    if wrong := last.get("wrong"):
        evidence = f"The {last['operation']} of {called} is wrong: {wrong}."
        return Finding(
            "numbers-wrong",
            "error",
            evidence,
            "Do not use it. Try another build; if that fails too, suspect the hardware.",
        )
    if len(results) == _OPERATIONS:
        return None
    if ended.status == 128 + signal.SIGILL:
        evidence = f"{called} dies of an instruction that this processor lacks."
        return Finding("wheel-needs-other-cpu", "error", evidence, "Build it for this processor.")
    return Finding(
        "framework-fails",
        "error",
        f"{called} fails: {ended.complaint}.",
        "Start with any other finding about it.",
    )


def _causes(ladder: Ladder, base: Base, env: Subject) -> Iterator[Finding]:
    if seen := ladder.session.observe(PythonProbe(env.path, user=ladder.user)):
        loader = loader_of(ladder.session, env.variables.after(seen.activation).folders("LD_LIBRARY_PATH"))
        yield from envs.findings(seen, base, loader, env.variables)
