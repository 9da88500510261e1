"""Signed apt and dnf repositories on the mirror, made of packages that are described by their files."""

import hashlib
import subprocess
import tempfile
from dataclasses import dataclass, field
from email.utils import formatdate
from pathlib import Path

from tests.lab import images
from tests.lab.standins import LinkTo


@dataclass
class Package:
    name: str
    version: str
    files: dict = field(default_factory=dict)
    needs: tuple = ()  # "name" or "name=version"
    conflicts: tuple = ()
    after_install: str = ""
    before_removal: str = ""
    stream: str = ""  # of dnf's module nvidia-driver


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, **options).stdout


def lay_out(files, root):
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, LinkTo):
            path.symlink_to(content)
        else:
            path.write_bytes(data := content.encode() if isinstance(content, str) else content)
            path.chmod(0o755 if data.startswith((b"#!", b"\x7fELF")) else 0o644)


def key_home():
    with images.once("signing-key") as (home, new):
        if new:
            home.chmod(0o700)
            run(
                "gpg",
                "--homedir",
                home,
                "--batch",
                "--passphrase",
                "",
                "--quick-generate-key",
                "lab",
                "rsa2048",
                "sign",
                "never",
            )
    return home


def gpg(*arguments, **options):
    return run("gpg", "--homedir", key_home(), "--batch", "--yes", *arguments, **options)


def deb(package, to):
    needs = [need.replace("=", " (= ") + "-1)" * ("=" in need) for need in package.needs]
    control = f"Package: {package.name}\nVersion: {package.version}-1\nArchitecture: amd64\n"
    control += "Maintainer: cudatools <cudatools@nvidia.com>\nDescription: a stand-in\n"
    control += "".join(
        f"{key}: {', '.join(names)}\n"
        for key, names in (
            ("Depends", needs),
            ("Conflicts", package.conflicts),
            ("Replaces", package.conflicts),
        )
        if names
    )
    scripts = {
        "DEBIAN/postinst": f"#!/bin/sh -e\nldconfig\n{package.after_install}\n",
        "DEBIAN/postrm": "#!/bin/sh\nldconfig\n",
        "DEBIAN/prerm": f"#!/bin/sh\n{package.before_removal}\nexit 0\n",
    }
    with tempfile.TemporaryDirectory() as folder:
        lay_out(package.files | scripts | {"DEBIAN/control": control}, Path(folder, "root"))
        run("dpkg-deb", "--root-owner-group", "-Zgzip", "--build", Path(folder, "root"), to)
    return control


def publish_apt(folder, packages):
    """A flat repository, as NVIDIA's are, with its keyring package and its bare key."""
    folder.mkdir(parents=True, exist_ok=True)
    index = ""
    for package in packages:
        control = deb(package, file := folder / f"{package.name}_{package.version}-1_amd64.deb")
        index += f"{control}Filename: ./{file.name}\nSize: {file.stat().st_size}\nSHA256: {hashlib.sha256(file.read_bytes()).hexdigest()}\n\n"
    (folder / "Packages").write_text(index)
    release = f"Origin: NVIDIA\nLabel: NVIDIA CUDA\nDate: {formatdate(usegmt=True)}\nSHA256:\n {hashlib.sha256(index.encode()).hexdigest()} {len(index)} Packages\n"
    (folder / "InRelease").write_bytes(gpg("--clearsign", input=release.encode()))
    keyring = Package(
        "cuda-keyring", "1.1", {"/usr/share/keyrings/cuda-archive-keyring.gpg": gpg("--export")}
    )
    deb(keyring, folder / "cuda-keyring_1.1-1_all.deb")


def publish_dnf(folder, packages):
    folder.mkdir(parents=True, exist_ok=True)
    for package in packages:
        _rpm(package, folder)
    signer = [
        "--define",
        f"_gpg_path {key_home()}",
        "--define",
        "_gpg_name lab",
        "--define",
        "__gpg /usr/bin/gpg",
    ]
    run("rpmsign", *signer, "--addsign", *folder.glob("*.rpm"))
    (folder / "D42D0685.pub").write_bytes(gpg("--export", "--armor"))
    modules = ""
    for stream in sorted({name for package in packages for name in package.stream.split()}):
        rpms = "".join(
            f"    - {each.name}-0:{each.version}-1.x86_64\n"
            for each in packages
            if stream in each.stream.split()
        )
        modules += f"---\ndocument: modulemd\nversion: 2\ndata:\n  name: nvidia-driver\n  stream: {stream}\n  version: 1\n  context: lab\n  arch: x86_64\n"
        modules += f"  summary: stand-in\n  description: stand-in\n  license:\n    module: [MIT]\n  artifacts:\n    rpms:\n{rpms}...\n"
    if modules:
        (folder / "modules.yaml").write_text(modules)
    run("createrepo_c", folder)
    gpg("--detach-sign", "--armor", folder / "repodata/repomd.xml")


def _rpm(package, to):
    with tempfile.TemporaryDirectory() as folder:
        lay_out(package.files, Path(folder, "files"))
        spec = f"Name: {package.name}\nVersion: {package.version}\nRelease: 1\nSummary: a stand-in\nLicense: MIT\nVendor: NVIDIA\nAutoReqProv: no\n"
        spec += "".join(f"Requires: {need.replace('=', ' = ')}\n" for need in package.needs)
        spec += "".join(f"Conflicts: {name}\n" for name in package.conflicts)
        spec += "Provides: /bin/sh\n" * (package.name == "filesystem")
        spec += f"%description\n%install\nmkdir -p %{{buildroot}}\ncp -a {folder}/files/. %{{buildroot}}\n"
        # As in NVIDIA's own, a failed script does not fail the transaction.
        spec += f"%post\nPATH=$PATH:/usr/sbin\nldconfig\n{package.after_install}\n%preun\nPATH=$PATH:/usr/sbin\n{package.before_removal}\nexit 0\n"
        owned = {
            f"/usr/src/{name.split('/')[3]}" if name.startswith("/usr/src/") else name
            for name in package.files
        }
        Path(folder, "spec").write_text(spec + "%files\n" + "\n".join(owned) + "\n")
        settings = {
            "_topdir": folder,
            "_rpmdir": to,
            "_rpmfilename": "%{name}-%{version}-1.x86_64.rpm",
            "__os_install_post": "%{nil}",
            "_build_id_links": "none",
        }
        run(
            "rpmbuild",
            "-bb",
            *(f"--define={name} {value}" for name, value in settings.items()),
            Path(folder, "spec"),
        )
