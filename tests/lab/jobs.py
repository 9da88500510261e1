"""Runs the commands that take hosts and no stack."""

from tests.lab.cli import BIN


def without_stack(gpurig, verb, hosts, *options):
    return [BIN / "gpurig", verb, hosts, "--ssh-config", gpurig.lab.ssh_config, *options]


def ask(gpurig, verb, *options, hosts="gpu1", status=0):
    return gpurig.finish(gpurig.start(without_stack(gpurig, verb, hosts, *options)), status)
