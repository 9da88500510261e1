"""What users' real shells see, and what their dotfiles keep."""

import shlex

import pytest

ODD = '/opt/it\'s $HOME "my" `gpu`! \\é'
SYNTAX = {"bash": "sh", "zsh": "sh", "fish": "fish", "tcsh": "csh"}


def variables(output):
    return dict(line.split("=", 1) for line in output.splitlines() if "=" in line)


def assert_profile(seen, prefix):
    assert seen["CUDA_HOME"] == seen["CUDA_ROOT"] == f"{prefix}/cuda"
    assert seen["PATH"].split(":")[0] == f"{prefix}/cuda/bin"
    assert seen["PATH"].split(":").count(f"{prefix}/cuda/bin") == 1
    assert "/usr/bin" in seen["PATH"].split(":")
    assert seen["LD_LIBRARY_PATH"] == f"{prefix}/cuda/lib64:{prefix}/cuda/extras/CUPTI/lib64"


@pytest.mark.parametrize("scope", ['users = ["bash", "zsh", "fish", "tcsh"]', "everyone = true"])
def test_each_shell_has_the_profile_at_login_and_over_ssh(host, gpurig, scope):
    for shell in SYNTAX:
        host.ssh(f"useradd -m -s $(command -v {shell}) {shell}")
    gpurig.small_stack(f"prefix = '''{ODD}'''", f"[profile]\n{scope}")
    gpurig.apply()
    for shell, syntax in SYNTAX.items():
        assert "release 10.2" in host.ssh("nvcc -V", shell)
        assert_profile(variables(host.ssh("env", shell)), ODD)
        assert_profile(variables(host.ssh(f"su - {shell} -c env")), ODD)
        host.ssh(f"cp {shlex.quote(ODD)}/etc/gpurig/profile.{syntax} /tmp/again")
        assert_profile(variables(host.ssh("source /tmp/again; source /tmp/again; env", shell)), ODD)


@pytest.mark.parametrize("shell", ["fish", "tcsh"])
def test_the_ssh_users_own_shell_may_be_any(host, gpurig, shell):
    host.ssh(f"chsh -s /usr/bin/{shell} ops")
    gpurig.small_stack()
    gpurig.apply()
    assert "release 10.2" in host.ssh("nvcc -V", "ops")


def test_field_case_15_an_empty_library_path_element_is_never_written_and_is_reported(host, gpurig):
    gpurig.small_stack()
    assert gpurig.apply().findings == []
    for shell, syntax in SYNTAX.items():
        for given, kept in (("", ""), (":/a::/b c:", ":/a:/b c")):
            script = f"source /usr/local/etc/gpurig/profile.{syntax}; printenv LD_LIBRARY_PATH"
            shown = host.ssh(shlex.join(["env", f"LD_LIBRARY_PATH={given}", shell, "-c", script]))
            assert shown == f"/usr/local/cuda/lib64:/usr/local/cuda/extras/CUPTI/lib64{kept}\n"

    host.ssh("echo 'export LD_LIBRARY_PATH=/opt/lib:' >>~/.profile", "ops")
    (finding,) = gpurig.plan().host["findings"]
    assert finding["id"] == "ld-path-empty-element"
    assert "/home/ops/.profile" in finding["evidence"]


@pytest.mark.parametrize("login_file", [".profile", ".bash_login"])
def test_field_case_25_what_bash_read_before_it_still_reads(host, gpurig, login_file):
    host.ssh(f"echo 'export MINE=kept' >>~/{login_file}", "ops")
    gpurig.small_stack()
    gpurig.apply()
    assert host.inspect().file("/home/ops/.bash_profile").user == "ops"
    seen = variables(host.ssh("su - ops -c env"))
    assert seen["MINE"] == "kept"
    assert_profile(seen, "/usr/local")


def test_dotfiles_keep_their_content_owner_mode_and_links(host, gpurig):
    host.ssh(
        "mkdir dots; printf 'export TOKEN=s3cret # caf\\351' >dots/profile; chmod 640 dots/profile; "
        "ln -s dots/profile .bash_profile; ln .bashrc dots/bashrc",
        "guest",
    )
    before = {name: host.path(f"/home/guest/dots/{name}").read_bytes() for name in ("profile", "bashrc")}
    gpurig.small_stack(after='[profile]\nusers = ["guest"]')
    assert "s3cret" not in gpurig.apply().stdout

    seen = host.inspect()
    assert seen.file("/home/guest/.bash_profile").linked_to == "/home/guest/dots/profile"
    assert seen.file("/home/guest/dots/profile").mode == 0o640
    assert host.ssh("find /home/guest ! -user guest") == ""
    for name, content in before.items():
        now = host.path(f"/home/guest/dots/{name}").read_bytes()
        assert content in now
        assert b">>> gpurig" in now
    (backup,) = host.path("/home/guest/.local/state/gpurig/backups").glob("*/home/guest/dots/profile")
    assert backup.read_bytes() == before["profile"]


def test_a_dotfile_is_read_and_written_only_with_its_users_rights(host, gpurig):
    host.ssh("ln -s /etc/shadow .bash_profile", "guest")
    shadow = host.read("/etc/shadow")
    gpurig.small_stack(after='[profile]\nusers = ["guest"]')
    outcome = gpurig.apply(status=1)
    assert "Permission denied" in outcome.host["error"]
    assert host.read("/etc/shadow") == shadow


def test_lmod_loads_a_toolkit(host, gpurig):
    gpurig.small_stack(after="[profile]\nusers = []\nmodulefiles = true")
    gpurig.apply()
    script = "module use /usr/local/share/modulefiles; module load cuda/10.2; echo $CUDA_HOME; nvcc -V"
    assert host.ssh(f"bash -lc '{script}'", "guest").startswith("/usr/local/cuda-10.2\nCuda compilation")
