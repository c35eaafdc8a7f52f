"""Each command and each DMA mapping of start-up fails in turn."""

import concurrent.futures
import json
import subprocess

import pytest

from programs import (
    CARDS, EXHAUSTIVE, L2FWD, ONE_WORKER, SIM, is_sanitized, nics, run, wait_until, words,
)

RULES = ["--flow", "0 udp.dst=53 => count, drop", "--flow", "0 udp.dst=54 => queue 0"]
RUNTIME = ["--no-huge", "--idle", "sleep", "--link-wait", 0, "--duration", 0.001, *ONE_WORKER]


def start(folder, card, key, number):
    stats, report = (folder / f"{name}-{number}" for name in ("stats", "report"))
    done = run(SIM, "--report", report, nics(f"card={card},{key}={number}"), "--", L2FWD, RUNTIME,
               RULES, "--stats-json", stats)
    assert done.returncode in (0, 1) and "Sanitizer" not in done.stderr, done.stderr
    return done, json.loads(stats.read_text()), json.loads(report.read_text())


def check_start(folder, card, key, number):
    """Returns whether the failure ended the program."""
    done, stats, report = start(folder, card, key, number)
    nic, said = report["nics"][0], done.stderr
    failure = nic[key.replace("-", "_")]
    assert failure["fired"] and report["violations"] == [], (number, said)
    assert nic["objects_leaked"] == stats["buffers_leaked"] == stats["buffers_abandoned"] == 0, said
    # The link's event and the counters are read when they come, so the count varies a little.
    if nic["starts"] and number > failure["until_start"]:
        return False
    if done.returncode == 0 and "keeps its last counts" in said:
        assert failure["command"].startswith(("QUERY_", "ACCESS_REG")) and nic["starts"] == 1
        return False
    if done.returncode == 0:
        # What Linux too goes on without.
        assert failure["command"] in ("ACCESS_REG", "ALLOC_Q_COUNTER", "MODIFY_NIC_VPORT_CONTEXT",
                                      "MODIFY_VPORT_STATE", "ALLOC_FLOW_COUNTER"), (number, said)
        assert nic["starts"] == 1, (number, said)
        return False
    message = said.splitlines()[-1]
    assert message.startswith("spinwire-l2fwd: ") and "0000:7f:00.0" in message, said
    if key == "fail-map":
        assert "; raise the limit on locked memory" in message
    else:
        assert failure["command"] in message and "; " in message
    if "rx_path" not in stats["ports"][0]:
        assert stats["memory_bytes"] == 0, "a port that did not open has kept memory"
    return True


@pytest.mark.parametrize("card", CARDS if EXHAUSTIVE else CARDS[:1])
@pytest.mark.parametrize("key, at_least", [("fail-command", 60), ("fail-map", 6)])
def test_each_failure_is_explained_and_leaks_nothing(folder, card, key, at_least):
    done, _, report = start(folder, card, key, 1000000)
    count = report["nics"][0][key.replace("-", "_")]["until_start"]
    assert done.returncode == 0, done.stderr
    # The default build takes the odd commands, and a sanitizer's build the even ones.
    step = 1 if EXHAUSTIVE or key == "fail-map" else 2
    numbers = range(step if is_sanitized() else 1, count + 1, step)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        ended = list(pool.map(lambda n: check_start(folder, card, key, n), numbers))
    assert ended.count(True) >= at_least // step


def test_pages_for_firmware_that_cannot_be_mapped_fail_the_port_and_not_the_process(folder):
    mappings = start(folder, CARDS[0], "fail-map", 1000000)[2]["nics"][0]["fail_map"]
    command = words(SIM, nics(f"fail-map={mappings['until_start'] + 1}"), "--", L2FWD,
                    "--no-huge", "--idle", "sleep", RULES)
    said = folder / "said"
    with open(said, "w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            wait_until(lambda: "port 0 failed" in said.read_text() or process.poll() is not None)
        finally:
            process.terminate()
    assert process.returncode == 1 and "Final statistics" in said.read_text(), said.read_text()
    assert "memory" in said.read_text().splitlines()[-1] and "Sanitizer" not in said.read_text()
