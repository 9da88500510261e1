"""Steps that reload systemd wait for the containers that would lose their GPUs."""

from tests.lab.hosts import wait_until

SCOPE = f"docker-{'ab' * 32}.scope"


def start_container(host, command, *properties):
    """A scope as runc's systemd driver creates it, with a stand-in for the GPU's device node."""
    options = " ".join(f"-p '{each}'" for each in ("DevicePolicy=closed", *properties))
    host.ssh(f"systemd-run --quiet --scope --unit {SCOPE} {options} {command} >/dev/null 2>&1 &")
    wait_until(lambda: host.ssh(f"systemctl is-active {SCOPE}", check=False).returncode == 0)


def test_package_scripts_wait_for_containers_with_a_gpu(lab, gpurig, mirror):
    host = lab.start("bare")
    gpurig.served_stack(mirror, "A")  # The host lacks the packages that download and unpack it.
    host.occupy_gpu()
    assert gpurig.plan().findings == []

    start_container(host, "sh -c 'exec train 900 </dev/nvidia0'")
    outcome = gpurig.apply(status=3)
    assert (outcome.changes, outcome.findings) == ([], ["gpu-in-use"])
    assert "container abababababab (train;" in outcome.stdout
    assert not host.inspect().package("xz-utils").is_installed

    host.ssh(f"systemctl stop {SCOPE}")
    start_container(host, "sleep 900")
    assert "container abababababab (idle;" in gpurig.plan(status=3).stdout

    # With CDI or --device, the unit lists the GPU, and a reload keeps it.
    host.ssh(f"systemctl stop {SCOPE}")
    start_container(host, "sleep 900", "DeviceAllow=/dev/char/195:0 rwm")
    assert gpurig.plan().findings == []
