"""The suite that every kind of port passes: tests/ports/test_ports.c."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from programs import BUILD, PCI, SIM, is_left_out, nics, run, words

SUITE, SKIPPED = BUILD / "tests" / "ports" / "test_ports", 77
KINDS = ["mlx5", "null", "pcap", "ring", "tap", "af_xdp", "memif-server", "memif-client"]


def test_every_kind_of_port_passes(folder):
    """The kinds run side by side, as they mostly wait for the kernel or for a link."""
    report = folder / "report.json"
    sim = words(SIM, "--report", report, nics(f"peer={PCI[1]}", ""), "--")

    def run_suite(kind):
        (folder / kind).mkdir()
        return run(sim if kind == "mlx5" else [], SUITE, kind, cwd=folder / kind)

    built = [kind for kind in KINDS if not is_left_out(kind.split("-")[0])]
    with ThreadPoolExecutor(len(built)) as threads:
        results = dict(zip(built, threads.map(run_suite, built)))
    for kind, done in results.items():
        assert done.returncode in (0, SKIPPED), f"{kind}:\n{done.stdout}{done.stderr}"
    assert [card["objects_leaked"] for card in json.loads(report.read_text())["nics"]] == [0, 0]
    skips = [f"{kind}: {done.stdout.strip()}" for kind, done in results.items() if done.returncode]
    skips += [f"{kind} was left out of this build" for kind in KINDS if kind not in built]
    if skips:
        pytest.skip("the other kinds passed, but " + "; ".join(skips))
