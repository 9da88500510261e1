"""What `verify` says of a changed environment, and which URLs an environment stores."""

import shutil
import subprocess

import pytest

from tests.lab import standins
from tests.lab.cli import Gpurig
from tests.lab.released import get_release_environment


@pytest.fixture(scope="module")
def shared(module_lab, tmp_path_factory):
    """One host for the module, so that the installers and Python are fetched once."""
    return module_lab.start(), Gpurig(module_lab, tmp_path_factory.mktemp("envs"))


def test_verify_fails_if_a_package_is_missing_or_outside_its_pin(shared, mirror):
    host, gpurig = shared
    for name in ("pinned", "free"):
        wheels = {f"{name}-{version}-py3-none-linux_x86_64.whl": version for version in ("1.0", "2.0", "3.0")}
        for file, version in wheels.items():
            mirror.put(
                f"simple/{name}/{file}", standins.wheel(name, {f"{name}.py": f"v = {version}"}, version)
            )
        links = [f'<a href="{file}">{file}</a>' for file in wheels if "free-3" not in file]
        mirror.put(f"simple/{name}/index.html", "".join(links).encode())
    stack = f'mirrors.pypi = "{mirror.url}/simple"\n[env.e]\npython = "3.12"\npackages = ["pinned==2.0", "free"]\n'
    gpurig.stack(stack)
    gpurig.apply()

    def install(name, version):
        url = f"{mirror.url}/simple/{name}/{name}-{version}-py3-none-linux_x86_64.whl"
        host.ssh(f"/usr/local/envs/e/bin/pip install -q --no-index {url}")

    def get_first_error():
        findings = gpurig.run("verify", "gpu1", "--json", status=1).host["findings"]
        return next(each["evidence"] for each in findings if each["severity"] == "error")

    host.ssh("rm /usr/local/envs/e/lib/python3.12/site-packages/free.py")
    assert "free.py is missing" in get_first_error()
    install("free", "3.0")
    assert gpurig.run("verify", "gpu1", "--json").findings == ["files-changed"]
    install("pinned", "3.0")
    assert "pinned is 3.0, not 2.0" in get_first_error()
    install("free", "1.0")
    host.ssh("/usr/local/envs/e/bin/pip uninstall -qy pinned")
    evidence = get_first_error()
    assert "pinned 2.0 is missing" in evidence and "free is 1.0, not 2.0" in evidence
    gpurig.stack(stack + 'path = "/usr/local/envs/e"')
    assert "it lacks pinned" in get_first_error()


def write_private_stack(gpurig, mirror, python="3.12", more=""):
    """Requirements with a token in the query, in the path and in a repository's path. Each holds "Zq9_secret"."""
    wheels = {}
    for name, directory in (("query", "plain"), ("path", "t/pathZq9_secret")):
        file = f"{directory}/{name}-1.0-py3-none-linux_x86_64.whl"
        wheels[name] = mirror.put(file, standins.wheel(name, {f"{name}.py": ""}))[0]
    packages = [f"query @ {wheels['query']}?token=queryZq9_secret", f"path @ {wheels['path']}"]
    if more:
        packages.append(more)
    gpurig.stack(f'[env.private]\npython = "{python}"\npackages = {packages}\n')


def list_readable_secrets(host):
    return host.ssh("grep -rls Zq9_secret /usr/local/envs /usr/local/var; true", "guest").split()


def check_record_hashes(host):
    program = (
        "import base64, hashlib, importlib.metadata as m; "
        "(f,) = [f for f in m.files('query') if f.name == 'direct_url.json']; "
        "assert base64.urlsafe_b64decode(f.hash.value + '=') == hashlib.sha256(f.read_binary()).digest()"
    )
    host.ssh(f'/usr/local/envs/private/bin/python -c "{program}"')


def test_an_environment_stores_no_token(shared, mirror):
    host, gpurig = shared
    write_private_stack(gpurig, mirror)
    assert "Zq9_secret" not in gpurig.apply().stdout
    assert list_readable_secrets(host) == []
    check_record_hashes(host)
    gpurig.converged()


@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.6", "3.12"])
def test_a_lock_without_tokens_installs_the_same_commit(host, gpurig, mirror, python):
    project = gpurig.folder / "repositoryZq9_secret"
    project.mkdir()
    (project / "setup.py").write_text("import setuptools; setuptools.setup(name='tool', py_modules=['tool'])")
    (project / "tool.py").write_text("print('locked')")
    url, commit = mirror.publish(project, "v1")
    write_private_stack(gpurig, mirror, python, f"tool @ git+{url.replace('://', '://me:Zq9_secret@')}@v1")
    gpurig.apply()
    gpurig.run("lock", "gpu1")
    lock = (gpurig.folder / "stack.lock").read_text()
    assert commit in lock and "Zq9_secret" not in lock
    gpurig.converged()

    (project / "tool.py").write_text("print('moved')")
    shutil.rmtree(mirror.folder / "repositoryZq9_secret.git")
    subprocess.run(["git", "tag", "--delete", "v1"], cwd=project, check=True)
    mirror.publish(project, "v1")
    host.ssh("rm -r /usr/local/envs/private")
    gpurig.apply()
    assert host.ssh("/usr/local/envs/private/bin/python -c 'import query, path, tool'") == "locked\n"
    assert list_readable_secrets(host) == []


@pytest.mark.slow
def test_tokens_that_version_0_2_stored_are_redacted_without_a_reinstall(host, gpurig, mirror, tmp_path):
    released = get_release_environment()
    write_private_stack(gpurig, mirror)
    gpurig.apply(**released)
    write_private_stack(gpurig, mirror, more="six")
    gpurig.apply(**released)
    gpurig.run("lock", "gpu1", **released)
    assert len(list_readable_secrets(host)) == 6  # two direct_url.json and a record, in both versions
    inode = host.ssh("stat -c %i /usr/local/envs/private")

    changes = gpurig.plan().changes  # under the lock of 0.2.0, whose pins have the paths
    assert [action for action, resource in changes if "/envs/" in resource] == ["redact", "redact"]
    (gpurig.folder / "stack.lock").unlink()
    assert gpurig.apply().changes == changes
    assert list_readable_secrets(host) == []
    assert host.ssh("stat -c %i /usr/local/envs/private") == inode
    check_record_hashes(host)

    gpurig.back("rollback")
    write_private_stack(gpurig, mirror)
    gpurig.converged()
