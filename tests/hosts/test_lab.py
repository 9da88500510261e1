"""What every host test takes for granted."""


def test_hosts_share_no_control_group(lab):
    first, second = lab.start("bare"), lab.start("bare")
    first.ssh("systemd-run --unit=only-here sleep 900")
    look = "find /sys/fs/cgroup -name only-here.service"
    assert first.ssh(look)
    assert not second.ssh(look)
