"""One stack, and a different right answer for each host's cards. The PCI ids are stand-ins in sysfs."""

KEPLER, PASCAL, AMPERE, BLACKWELL = "102d", "1b06", "20b0", "2b85"


def chosen(host, *subjects):
    values = {choice["subject"]: choice["value"] for choice in host["choices"]}
    return tuple(values.get(subject) for subject in subjects)


def test_four_generations_get_their_own_versions(lab, gpurig):
    for device in (KEPLER, PASCAL, AMPERE, BLACKWELL):
        (host := lab.start()).pretend(gpus=[device])
        host.pretend_system("debian", "12")
    fleet = "gpu1,gpu2,gpu3,gpu4"
    gpurig.stack('[env.a]\npackages = ["torch"]')
    torch = [chosen(host, "env.a torch")[0] for host in gpurig.plan(fleet).hosts.values()]
    assert torch == ["2.3.1", "2.14.1", "2.16.0", "2.16.0"]

    # With Debian 12's own drivers, the newest CUDA is out of reach, and so is Blackwell.
    gpurig.stack('[driver]\nsource = "distro"\n[env.a]\npackages = ["torch"]')
    *older, blackwell = gpurig.plan(fleet, status=1).hosts.values()
    assert [chosen(host, "driver", "env.a torch") for host in older] == [
        ("470, proprietary", "2.3.1"),
        ("535, proprietary", "2.14.1"),
        ("535, proprietary", "2.14.1"),
    ]
    assert "RTX 5090" in blackwell["error"]


def test_field_case_6_a_mix_of_cards_that_no_module_serves(host, gpurig):
    host.pretend(gpus=["1d01"])
    gpurig.stack('driver.modules = "open"')
    assert "GT 1030" in gpurig.apply(status=2).host["error"]
    host.pretend(gpus=["1d01", BLACKWELL])
    gpurig.stack("[driver]")
    assert "RTX 5090" in gpurig.apply(status=2).host["error"]


def test_a_container_without_a_kernel_keeps_its_driver(host, gpurig):
    gpurig.stack("[driver]")
    outcome = gpurig.apply()
    assert (outcome.changes, outcome.findings) == ([], ["driver-not-ours"])
