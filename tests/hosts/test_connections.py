"""Logins, sudo, host keys and ssh_config."""

import socket
import subprocess

import pytest

from tests.lab.hosts import PASSWORD, PORT, new_address, wait_until

NO_KEY = "IdentityFile /dev/null\nIdentitiesOnly yes\nPubkeyAuthentication no"


@pytest.fixture(autouse=True)
def stack(gpurig):
    gpurig.small_stack()


def test_passwords_are_asked_once_for_the_fleet_and_appear_nowhere(lab, gpurig):
    hosts = lab.start(), lab.start()
    lab.configure(f"Match user admin\n{NO_KEY}")
    answers = {"SSH password for admin": PASSWORD, "sudo password for admin": PASSWORD, "[y/N]": "y"}
    status, shown = gpurig.on_a_terminal(gpurig.command("apply", "admin@gpu1,admin@gpu2"), answers)
    assert status == 0, shown
    assert [shown.count(question) for question in answers] == [1, 1, 1]
    assert "2 hosts: 2 changed" in shown
    assert "ss'w" not in shown
    for host in hosts:
        assert host.execs() == 1
        assert "COMMAND=" in (journal := host.ssh("journalctl; cat /var/log/sshd.log"))
        assert "ss'w" not in journal


def test_passwords_from_an_ansible_inventory(host, lab, gpurig):
    lab.configure(NO_KEY)
    variables = {"host": host.address, "user": "admin", "password": PASSWORD, "become_password": PASSWORD}
    lines = "".join(f"      ansible_{name}: |-\n        {value}\n" for name, value in variables.items())
    (gpurig.folder / "hosts.yml").write_text(f"lab:\n  hosts:\n    box:\n{lines}")
    assert gpurig.apply("hosts.yml").hosts["box"]["status"] == "changed"


def test_a_wrong_sudo_password_is_tried_once(host, gpurig):
    outcome = gpurig.plan("admin@gpu1", status=1, GPURIG_SUDO_PASSWORD="wrong")
    assert outcome.host["error"] == "sudo refused the password of admin."
    assert host.ssh("journalctl").count("authentication failure") == 1


def test_without_sudo_the_error_names_the_way_out(host, gpurig):
    assert "GPURIG_SUDO_PASSWORD" in gpurig.plan("admin@gpu1", status=1).host["error"]
    host.ssh("mv /usr/bin/sudo /root/")
    assert "a prefix that this user can write needs no root" in gpurig.plan(status=1).host["error"]
    gpurig.apply("root@gpu1")


def test_agent_login(host, lab, gpurig):
    address = gpurig.folder / "agent"
    with subprocess.Popen(["ssh-agent", "-D", "-a", address], stdout=subprocess.DEVNULL) as agent:
        try:
            wait_until(address.exists)
            subprocess.run(["ssh-add", "-q", lab.key], env={"SSH_AUTH_SOCK": address}, check=True)
            lab.key.unlink()
            assert "No key was accepted" in gpurig.plan(status=1, GPURIG_SSH_PASSWORD="").host["error"]
            gpurig.plan(SSH_AUTH_SOCK=str(address))
        finally:
            agent.terminate()


def test_a_key_with_a_passphrase(host, lab, gpurig):
    subprocess.run(
        ["ssh-keygen", "-q", "-p", "-N", "open sesame", "-f", lab.key], check=True, capture_output=True
    )
    status, shown = gpurig.on_a_terminal(gpurig.command("plan", "gpu1"), {"Passphrase for": "open sesame"})
    assert status == 0, shown


def test_unknown_host_keys(host, lab, gpurig):
    lab.known_hosts.write_text("")
    assert "is not known" in gpurig.plan(status=1).host["error"]
    lab.configure("StrictHostKeyChecking ask")
    assert "is not known" in gpurig.plan(status=1).host["error"]
    assert gpurig.on_a_terminal(gpurig.command("plan", "gpu1"), {"Trust it?": "no"})[0] == 1
    assert (lab.known_hosts.read_text(), host.execs()) == ("", 0)
    assert gpurig.on_a_terminal(gpurig.command("plan", "gpu1"), {"Trust it?": "yes"})[0] == 0

    lab.known_hosts.write_text("# no line ending")
    lab.configure("StrictHostKeyChecking accept-new\nHashKnownHosts yes")
    gpurig.plan()
    assert host.address not in lab.known_hosts.read_text()
    lab.configure()
    assert host.ssh("echo OpenSSH reads it") == "OpenSSH reads it\n"
    gpurig.plan()


def test_changed_and_revoked_host_keys_are_refused(host, lab, gpurig):
    real = lab.known_hosts.read_text()
    lab.configure("StrictHostKeyChecking accept-new")
    lab.known_hosts.write_text(f"[127.*]:{PORT} {lab.key.with_suffix('.pub').read_text()}")
    assert "has changed" in gpurig.plan(status=1).host["error"]
    lab.known_hosts.write_text(f"{real}@revoked * {real.partition(' ')[2]}")
    assert "revoked" in gpurig.plan(status=1).host["error"]
    assert host.execs() == 0


def test_the_key_type_on_record_is_the_one_asked_for(host, lab, gpurig):
    lab.known_hosts.write_text(f"[{host.address}]:{PORT} {host.read('/etc/ssh/ssh_host_rsa_key.pub')}")
    assert gpurig.plan().host["status"] == "changed"


def test_a_chain_of_jump_hosts(lab, gpurig):
    first, second, target = lab.start(), lab.start(), lab.start()
    lab.configure("Host gpu3\nProxyJump gpu1,ops@gpu2")
    gpurig.apply("gpu3")
    assert target.path("/usr/local/cuda-10.2").exists()
    assert all("Accepted publickey for ops" in hop.read("/var/log/sshd.log") for hop in (first, second))


def test_a_silent_host_delays_no_other(host, lab, gpurig):
    lab.configure("ConnectTimeout 100")
    with socket.create_server((new_address(), PORT)) as silent:
        process = gpurig.start(gpurig.command("apply", f"{silent.getsockname()[0]},gpu1", "--yes", "--json"))
        wait_until(lambda: "gpurig" in host.read("/home/ops/.bashrc"))
        assert process.poll() is None
    assert [each["status"] for each in gpurig.finish(process, 1).hosts.values()] == ["unreachable", "changed"]


def test_start_up_files_that_print_do_no_harm(host, gpurig):
    host.ssh(r"sed -i '1i printf \"welcome \\377\\n\"; echo oops >\&2' /home/ops/.bashrc".replace('\\"', '"'))
    gpurig.apply()
    gpurig.converged()


def test_a_host_that_lets_nobody_in_is_quoted(host, gpurig):
    host.ssh("echo 'Down for maintenance until noon.' >/run/nologin")
    assert "does not let ops in. Down for maintenance until noon." in gpurig.plan(status=1).host["error"]
