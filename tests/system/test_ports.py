"""The suite that every kind of port passes: tests/ports/test_ports.c."""

import json

import pytest

from programs import BUILD, PCI, SIM, nics, run

SUITE, SKIPPED = BUILD / "tests" / "ports" / "test_ports", 77


def assert_passes(folder, *command):
    done = run(*command, cwd=folder)
    if done.returncode == SKIPPED:
        pytest.skip(done.stdout.strip())
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("kind", ["null", "pcap", "tap", "af_xdp"])
def test_a_software_port(folder, kind):
    assert_passes(folder, SUITE, kind)


def test_a_card(folder):
    report = folder / "report.json"
    assert_passes(folder, SIM, "--report", report, nics(f"peer={PCI[1]}", ""), "--", SUITE, "mlx5")
    assert [card["objects_leaked"] for card in json.loads(report.read_text())["nics"]] == [0, 0]
