"""spinwire-pktgen against a second process on a cabled card: l2fwd, or one with a planted flaw."""

import json
import os
import re
import shlex

import pytest
from scapy.utils import rdpcap

from captures import read_pcap
from programs import (BUILD, CPUS, ONE_WORKER, PCI, ROOT, SIM, TIMEOUT, check, nics, run, started,
                      words)

PKTGEN, PLANTED = BUILD / "spinwire-pktgen", BUILD / "tests" / "pktgen" / "planted"
SLEEP = ["--idle", "sleep"]


def against(flaw, *own):
    """Returns pktgen's result and its progress."""
    planted = words(PLANTED, "-l", CPUS[0], SLEEP, "--duration", TIMEOUT, "-a", PCI[1], "--", flaw)
    pktgen = words(PKTGEN, ONE_WORKER, SLEEP, "-a", PCI[0], "--", "-p", 1, "--format", "json", *own)
    script = (f"{shlex.join(planted)} | "
              f"{{ read pid && {shlex.join(pktgen)}; status=$?; kill $pid; exit $status; }}")
    done = run(SIM, nics(f"peer={PCI[1]}", ""), "--", "sh", "-c", script)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


@pytest.mark.alone  # Pacing within 1% needs a CPU.
def test_the_documented_command_gives_a_zero_loss_table():
    page = (ROOT / "docs/tasks/pktgen.md").read_text()
    (command,) = [block for block in page.split("```\n")[1::2] if "spinwire-l2fwd" in block]
    done = run("sh", "-c", command, env={**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}"})
    assert done.returncode == 0, done.stderr

    heading, *lines = [line.split() for line in done.stdout.splitlines()]
    rows = [dict(zip(heading, line, strict=True)) for line in lines]
    assert [row["size"] for row in rows] == ["64", "imix", "1518"]
    for row, size in zip(rows, [64, (7 * 64 + 4 * 594 + 1518) / 12, 1518]):
        pps = float(row["pps"])
        passed = re.findall(rf"size {row['size']}, .* at (\d+) pps: .* lost 0, .*pass", done.stderr)
        assert pps == pytest.approx(int(passed[-1]), rel=0.03)
        assert float(row["mbps"]) == pytest.approx(pps * size * 8 / 1e6, rel=0.1)
        assert float(row["line_percent"]) == pytest.approx(pps * (size + 20) * 8 / 1e9, abs=0.001)
        assert row["limit"] in ("max", "generator")


@pytest.mark.alone  # Pacing within 1% needs a CPU.
def test_the_search_finds_a_planted_limit():
    result, progress = against(["limit", 13700], "--rfc2544", "--size", 64, "--pps", 20000,
                               "--trial", 0.05, "--resolution", 2.5, "--wait", 0.3,
                               "--attempts", 500, "--settle", 0)
    (row,) = result["sizes"]
    assert row["pps"] == pytest.approx(13700, rel=0.05), progress
    assert row["limit"] == "loss" and result["complete"]
    assert row["trials"] == progress.count("size 64, trial")


def test_the_search_does_not_blame_the_device_for_pktgens_own_limit(folder):
    own = ["-p", 1, "--rfc2544", "--size", 64, "--trial", 0.01, "--resolution", 50,
           "--attempts", 1, "--settle", 0, "--wait", TIMEOUT, "--format", "csv"]
    with started(folder, nics(f"peer={PCI[0]}"), PKTGEN, ONE_WORKER + SLEEP, own,
                 ends_itself=True) as done:
        pass
    row = dict(zip(*[line.split(",") for line in done.stdout.splitlines()], strict=True))
    assert row["limit"] == "generator"
    assert re.search(r"trial 1 at 148809524 pps: .* void, as pktgen reached only", done.stderr)


def test_the_search_does_not_blame_the_device_for_pktgens_broken_queue(folder):
    own = ["-p", 1, "--listen", 2, "--rfc2544", "--size", 64, "--pps", 2000, "--trial", 0.5,
           "--wait", 0.5, "--settle", 0]
    cards = nics(f"peer={PCI[1]}", "fault=cq-overrun@0.25+0.1")
    with started(folder, cards, PKTGEN, ONE_WORKER + SLEEP, own) as done:
        done.wait_for_message("trial 1 at")
    assert re.search("trial 1 at .* void, as pktgen's own queue broke", done.stderr)


def test_a_device_that_always_loses_has_no_rate_and_late_frames_are_told():
    result, progress = against(["straggle"], "--rfc2544", "--size", 64, "--pps", 100,
                               "--trial", 0.036, "--wait", 0.3, "--attempts", 500, "--settle", 0)
    (row,) = result["sizes"]
    assert (row["pps"], row["limit"], row["p50_us"]) == (0, "loss", None)
    assert "raise --wait" in progress


@pytest.mark.parametrize("addressed", [[], ["--dst-mac", "02:00:00:00:0b:0b"]])
def test_a_switch_learns_before_each_trial_and_floods_none_of_it(folder, addressed):
    far = [f"0000:7e:00.{function}" for function in range(3)]
    cards = [*nics(f"peer={far[0]}", f"peer={far[1]}"), "--nic", far[0], "--nic", far[1],
             "--nic", f"{far[2]},out={folder}/third.pcap"]
    bridge = words(BUILD / "spinwire-bridge", "-l", CPUS[0], SLEEP, "--duration", TIMEOUT,
                   [word for pci in far for word in ("-a", pci)])
    pktgen = words(PKTGEN, ONE_WORKER, SLEEP, "-a", PCI[0], "-a", PCI[1], "--", "-p", 1,
                   "--listen", 2, "--rfc2544", "--size", 128, "--size", 256, "--pps", 1000,
                   "--trial", 0.02, "--attempts", 1, "--resolution", 50, "--settle", 0.1,
                   "--format", "json", addressed)
    script = (f"{shlex.join(bridge)} >/dev/null & {shlex.join(pktgen)}; "
              "status=$?; kill $!; wait; exit $status")
    result = json.loads(check(SIM, cards, "--", "sh", "-c", script))
    assert [row["size"] for row in result["sizes"]] == [128, 256]
    # The stamp has the number within its trial. Only the lone frames of the first contact are 0.
    flooded = [frame for frame in read_pcap(folder / "third.pcap") if len(frame) > 60]
    assert [frame for frame in flooded if any(frame[-12:-6]) or len(frame) > 124] == []


def test_trials_are_apart_by_the_rest_and_the_learning(folder):
    own = ["-p", 1, "--rfc2544", "--size", "128,256", "--pps", 100, "--trial", 0.01,
           "--attempts", 1, "--resolution", 50, "--settle", 0.2]
    with started(folder, nics(f"peer={PCI[0]},out={folder}/sent.pcap"), PKTGEN, ONE_WORKER + SLEEP,
                 own, ends_itself=True):
        pass
    sent = [(len(frame), float(frame.time)) for frame in rdpcap(str(folder / "sent.pcap"))]
    at = [length for length, _ in sent].index(252)
    (before, ended), (learning, taught), (_, began) = sent[at - 2:at + 1]
    assert (before, learning) == (124, 60)
    assert taught - ended >= 0.2 and began - ended >= 0.4


def test_a_stopped_search_says_that_it_is_incomplete(folder):
    own = ["-p", 1, "--rfc2544", "--pps", 100, "--format", "json"]
    with started(folder, nics(f"peer={PCI[0]}"), PKTGEN, ONE_WORKER + SLEEP + ["--duration", 0.1],
                 own, ends_itself=True) as done:
        pass
    result = json.loads(done.stdout)
    assert (result["complete"], result["sizes"]) == (False, [])
    assert "0 of 7 sizes" in done.stderr


def test_planted_loss_reordering_and_copies_are_counted_exactly():
    result, _ = against(["mangle"], "--count", 40000, "--wait", 0.6)
    expected = dict(sent=40000, received=39960, lost=40, reordered=40, duplicates=40, other=0,
                    own_drops=0)
    assert {key: result[key] for key in expected} == expected


def test_a_planted_delay_shows_in_its_percentiles():
    result, _ = against(["delay", 400_000_000, 20], "--count", 200, "--wait", TIMEOUT,
                        "--software-timestamps")
    assert (result["lost"], result["timestamps"]) == (0, "software")
    assert 0 < result["min_us"] <= result["p50_us"] <= result["mean_us"]
    assert 400_000 <= result["p99_us"] <= result["p999_us"] <= result["max_us"] < TIMEOUT * 1e6
    assert result["p50_us"] < result["max_us"] - 200_000


def test_a_planted_delay_shows_by_the_cards_timestamps():
    result, _ = against(["delay", 200_000_000, 1], "--count", 100, "--pps", 1000, "--wait", TIMEOUT)
    assert (result["lost"], result["timestamps"]) == (0, "hardware")
    # The model's clock stands still while its thread is held up.
    assert 150_000 <= result["p50_us"] < TIMEOUT * 1e6
