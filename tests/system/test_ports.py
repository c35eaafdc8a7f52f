"""The suite that every kind of port passes: tests/ports/test_ports.c."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from programs import BUILD, PCI, SIM, nics, run, words

SUITE, SKIPPED = BUILD / "tests" / "ports" / "test_ports", 77
KINDS = ["mlx5", "null", "pcap", "tap", "af_xdp", "memif-server", "memif-client"]


def test_every_kind_of_port_passes(folder):
    """The kinds run side by side, as they mostly wait for the kernel or for a link."""
    report = folder / "report.json"
    sim = words(SIM, "--report", report, nics(f"peer={PCI[1]}", ""), "--")

    def run_suite(kind):
        (folder / kind).mkdir()
        return run(sim if kind == "mlx5" else [], SUITE, kind, cwd=folder / kind)

    with ThreadPoolExecutor(len(KINDS)) as threads:
        results = dict(zip(KINDS, threads.map(run_suite, KINDS)))
    for kind, done in results.items():
        assert done.returncode in (0, SKIPPED), f"{kind}:\n{done.stdout}{done.stderr}"
    assert [card["objects_leaked"] for card in json.loads(report.read_text())["nics"]] == [0, 0]
    skips = [f"{kind}: {done.stdout.strip()}" for kind, done in results.items() if done.returncode]
    if skips:
        pytest.skip("the other kinds passed, but " + "; ".join(skips))
