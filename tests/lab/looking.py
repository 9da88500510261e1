"""Runs the commands that take no stack."""

from tests.lab.cli import BIN


def look(gpurig, verb, hosts, *options, status=None):
    command = [BIN / "gpurig", verb, hosts, "--ssh-config", gpurig.lab.ssh_config, *options]
    return gpurig.finish(gpurig.start(command), status)


def notable(outcome):
    return [(each["id"], each["severity"]) for each in outcome.host["findings"] if each["severity"] != "info"]
