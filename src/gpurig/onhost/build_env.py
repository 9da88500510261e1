"""Builds one Python environment: build_env WORK STAGE FINAL, with the request as JSON on standard input."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

from . import installed, with_pip, with_uv
from .pins import canonical, format_record_row, list_url_names, redact_direct_url, redact_pin
from .request import Failed, Request, listed, run
from .trust import system_bundle
from .urls import Url, replace_urls

# They install the same files.
_TENSORFLOWS = frozenset({"tensorflow", "tensorflow-cpu", "tensorflow-gpu", "tf-nightly"})


def build(request: Request, stage: Path, final: Path) -> None:
    modern = tuple(map(int, request.python.split("."))) >= (3, 8)
    if request.base:
        if request.python.startswith("2."):
            run(request.base, "-m", "virtualenv", "--no-pip", "--no-setuptools", "--no-wheel", str(stage))
        else:
            run(request.base, "-m", "venv", *([] if modern else ["--without-pip"]), str(stage))
        # gpurig writes its own, which also selects the environment's CUDA.
        (stage / "bin/activate").unlink()
    print("gpurig-step: install the Python packages", flush=True)
    pins = (with_uv if modern else with_pip).install(request, stage, final)
    _relocate(stage, final)
    _redact_direct_urls(request, stage)
    if request.wheels:
        _protect(request.wheels, stage, final)
    print("gpurig-step: read what the wheels need", flush=True)
    _record(request, stage, pins)


def _relocate(stage: Path, final: Path) -> None:
    # Only the part of the path that staging added is taken out, so any quoting around it stays right.
    added = os.fsencode(f"/{stage.parent.relative_to(final.parent)}/")
    for path in (*stage.glob("bin/*"), *stage.glob("pyvenv.cfg"), *stage.glob("local/*")):
        if path.is_symlink():
            if added in (target := os.fsencode(path.readlink())):
                path.unlink()
                path.symlink_to(os.fsdecode(target.replace(added, b"/")))
        elif path.is_file() and added in (content := path.read_bytes()) and b"\0" not in content:
            path.write_bytes(content.replace(added, b"/"))


def _redact_direct_urls(request: Request, stage: Path) -> None:
    """The installers store each requirement's URL, with its path and query, in a world-readable file."""
    private_names = list_url_names(request.requirements)
    for file in stage.glob("lib/python*/site-packages/*.dist-info/direct_url.json"):
        if canonical(file.parent.name.partition("-")[0]) in private_names:
            file.write_text(content := redact_direct_url(file.read_text()))
            record, path = file.with_name("RECORD"), f"{file.parent.name}/{file.name}"
            rows = [row for row in record.read_text().splitlines() if not row.startswith(f"{path},")]
            record.write_text("".join(f"{row}\n" for row in (*rows, format_record_row(path, content))))


def _protect(wheels: list[str], stage: Path, final: Path) -> None:
    """pip, run by hand, then refuses a package that would bring another version over a source build."""
    built = {
        canonical(name): version for name, version, *_ in (Path(each).name.split("-") for each in wheels)
    }
    held = [f"{name}=={version}" for name, version in built.items()]
    if built.keys() & _TENSORFLOWS:
        held += [f"{twin}<0" for twin in sorted(_TENSORFLOWS - built.keys())]
    (stage / ".gpurig").mkdir(exist_ok=True)
    (stage / ".gpurig/constraints.txt").write_text("".join(f"{line}\n" for line in held))
    # As an address, since pip splits the setting at spaces.
    (stage / "pip.conf").write_text(
        f"[install]\nconstraint = {(final / '.gpurig/constraints.txt').as_uri()}\n"
    )


def _record(request: Request, stage: Path, pins: list[str]) -> None:
    version = run(
        str(stage / "bin/python"), "-c", "import platform; print(platform.python_version())", capture=True
    )
    lines = ["gpurig-environment 1", f"basis {request.basis}", f"python {version.strip()}"]
    lines += [f"package {name} {each.version}" for name, each in installed.distributions(stage).items()]
    lines += [f"needs {name}" for name in installed.cuda_needs(stage)]
    private_names = list_url_names(request.requirements)
    lines += [f"pin {redact_pin(pin, private_names)}" for pin in pins]
    (stage / ".gpurig").mkdir(exist_ok=True)
    (stage / ".gpurig/environment").write_text("".join(f"{line}\n" for line in lines))


def _with_git_logins_apart(request: Request) -> Request:
    """pip and uv would put them on git's command line, so git gets them from a file."""
    logins = []

    def remove_login(url: Url) -> str:
        if not url.scheme.startswith("git+") or not url.login:
            return url.text
        logins.append(f"{url.scheme.removeprefix('git+')}://{url.login}@{url.host}")
        return url.without_login

    requirements = [replace_urls(line, remove_login) for line in request.requirements]
    if not logins:
        return request
    os.environ["GPURIG_LOGIN"] = str(Path(listed("logins", logins)).absolute())
    os.environ["GIT_CONFIG_PARAMETERS"] = "'credential.helper=store --file \"$GPURIG_LOGIN\"'"
    return replace(request, requirements=requirements)


def main() -> None:
    work, stage, final = map(Path, sys.argv[1:])
    # uv's cache and the stage hold the requirements' URLs until the build ends.
    work.chmod(0o700)
    os.chdir(work)
    if bundle := system_bundle():
        os.environ["SSL_CERT_FILE"] = bundle
    try:
        build(_with_git_logins_apart(Request(**json.load(sys.stdin))), stage, final)
    except Failed as error:
        sys.exit(f"gpurig-error: {error}")


if __name__ == "__main__":
    main()
