"""An app's own drop reasons and metrics, and spinwire capture --drops as tshark reads it."""

import contextlib
import json
import os
import re
import resource
import subprocess

import pytest

from captures import write_pcap
from live_support import (ODD, PROMTOOL, attached, capturing, frames_in, needs, totals,
                          watching_drops)
from programs import (HELPERS, L2FWD, TWO_WORKERS, assert_one_message, check, nics, run,
                      wait_until)

DROPPER, LONG = HELPERS / "dropper", "a_reason_of_thirty_one_letters_"
ECHO, NO_ROUTE, LONG_NAME, NO_PORT, CUT_SHORT, LATE_NAME, TWICE = range(7)
IDLE = ["--idle", "sleep"]


def frame(fate, size=60):
    return b"\xff" * 6 + bytes([2, 0, 0, 0, 0, 1, 0x88, 0xb5, fate]) + bytes([size % 251]) * (
        size - 15)


@contextlib.contextmanager
def two_pipes(folder, own=(), keys=("", ""), **options):
    """Gives the console, and a function that sends frames to wan or lan and awaits their count."""
    def counted(port):
        stats = console.port_stats(port)
        return stats["rx_packets"] + stats["drops"]["rx_oversize"] + stats["drops"]["rx_rule"]

    def send(port, frames):
        pipes[port].write(write_pcap(folder / "next", frames).read_bytes())
        wait_until(lambda: counted(port) == len(frames))

    with contextlib.ExitStack() as stack:
        runtime, pipes = [*IDLE, "--no-pci"], []
        for port, name in enumerate(["wan", "lan"]):
            os.mkfifo(folder / name)
            pipes.append(stack.enter_context(open(folder / name, "r+b", buffering=0)))
            runtime += ["--vdev", f"net_pcap{port},name={name},rx_pcap={folder / name}{keys[port]}"]
        with attached(folder, runtime=runtime, own=own, app=DROPPER,
                      workers=TWO_WORKERS, **options) as console:
            yield console, send


def tshark(path, *fields):
    text = check("tshark", "-nr", path, "-T", "fields", [f"-eframe.{field}" for field in fields])
    return [tuple(line.split("\t")) for line in text.splitlines()]


def test_an_apps_reasons_and_metrics_show_everywhere(folder):
    with two_pipes(folder, [ODD]) as (console, send):
        send(0, 3 * [frame(NO_ROUTE)] + 2 * [frame(ECHO)] + [frame(NO_PORT)])
        send(1, 5 * [frame(LONG_NAME)] + 4 * [frame(ECHO)])
        wait_until(lambda: console.json("stats")["app"]["gauges"]["balance"] == -3)
        live, text = console.json("stats"), console.check("stats")
        top = console.check("top", "-n", 1, "-d", 0.05)
        metrics = console.check("stats", "--prometheus").splitlines()

    kept = f'frames{{fate="kept",tag={json.dumps(ODD, ensure_ascii=False)}}}'.replace("1b", "1B")
    lost = 'frames{fate="lost",tag=""}'
    for stats in live, console.outcome.stats:
        assert [stats["ports"][0]["drops"][name] for name in ("no_route", LONG, "app")] == [3, 0, 0]
        assert (stats["ports"][1]["drops"][LONG], stats["no_port"]["drops"]["no_route"]) == (5, 1)
        assert stats["app"]["counters"] == {kept: 6, lost: 9}
        assert stats["app"]["gauges"] == {"balance": -3, "routes": 42}
        assert stats["app"]["series"][lost] == {"name": "frames", "type": "counter", "help": ODD,
                                                "labels": {"fate": "lost", "tag": ""}, "value": 9}
    for line in " 3  dropped: no_route", f" 5  dropped: {LONG}", f" 9  {lost}", " -3  balance":
        assert line + "\n" in text
    for row in ("0  wan +no_route +0 +3", f"1  lan +{LONG} +0 +5", "no port +no_route +0 +1",
                re.escape(lost) + " +9 +0"):
        assert re.search(f"^{row}$", top, re.M), top
    assert max(map(len, top.splitlines())) <= 80 and not re.search("[\033\x9b]", top + text)
    assert 'spinwire_port_drops_total{port="0",name="wan",reason="no_route"} 3' in metrics
    assert [line for line in metrics if "spinwire_app_" in line][2:] == [
        'spinwire_app_value{name="routes"} 42',
        r'# HELP spinwire_app_frames_total a"b\\c\n\\x1b[31m\\x9b}é',
        "# TYPE spinwire_app_frames_total counter",
        r'spinwire_app_frames_total{fate="kept",tag="a\"b\\c\n\\x1b[31m\\x9b}é"} 6',
        'spinwire_app_frames_total{fate="lost",tag=""} 9',
        "# HELP spinwire_app_balance The app's own.",
        "# TYPE spinwire_app_balance gauge",
        "spinwire_app_balance -3"]


@pytest.mark.skipif(not PROMTOOL, reason="needs promtool: run tests/live/fetch-promtool")
def test_promtool_accepts_an_apps_metrics(folder):
    with two_pipes(folder, [ODD + "\\"]) as (console, _):
        done = run(PROMTOOL, "check", "metrics", input=console.check("stats", "--prometheus"))
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@needs("tshark")
@needs("tcpdump")
def test_each_dropped_packet_has_its_reason_and_port(folder):
    wan = [frame(NO_ROUTE, 61), frame(ECHO), frame(CUT_SHORT), frame(NO_PORT, 62),
           frame(NO_ROUTE, 900)]
    lan = [frame(ECHO, 3000), frame(NO_ROUTE, 63), frame(LONG_NAME, 64)]
    late = frame(LATE_NAME, 65)
    choices = {"all": ["--drops"], "lan": ["--drops", "lan"],
               "some": ["--drops", f"no_route,{LONG}", "less", 100, "-s", 20],
               "out": ["wan", "--drops=all", "-Q", "out"]}
    with contextlib.ExitStack() as stack:
        with two_pipes(folder) as (console, send):
            processes = [stack.enter_context(capturing(console, *how, "-w", folder / f"{name}.ng"))
                         for name, how in choices.items()]
            assert_one_message(console.run("capture", "--drops"), "4 captures of drops")
            processes.append(stack.enter_context(capturing(console, 0, "-w", folder / "plain.ng")))
            send(0, wan)
            send(1, lan)
            console.check("call", "grow",
                          f"net_pcap2,name=dmz,rx_pcap={write_pcap(folder / 'dmz', [late])}")
            wait_until(lambda: console.port_stats(2)["drops"]["late"])
        assert [totals(process) for process in processes] == [(n, 0) for n in (8, 3, 4, 1, 7)]

    inbound, outbound = "0x00000001", "0x00000002"
    assert tshark(folder / "all.ng", "interface_name", "comment", "len",
                  "packet_flags_direction") == [
        ("wan", "no_route", "61", inbound), ("wan", "tx_invalid", "10", outbound),
        ("no port", "no_route", "62", inbound), ("wan", "no_route", "900", inbound),
        ("lan", "rx_oversize", "3000", inbound), ("lan", "no_route", "63", inbound),
        ("lan", LONG, "64", inbound), ("dmz", "late", "65", inbound)]
    assert frames_in(folder / "all.ng") == [wan[0], wan[2][:10], *wan[3:], *lan, late]
    assert frames_in(folder / "lan.ng") == lan
    assert frames_in(folder / "some.ng") == [data[:20] for data in (wan[0], wan[3], *lan[1:])]
    assert frames_in(folder / "out.ng") == [wan[2][:10]]
    assert b"tx_invalid" not in (folder / "plain.ng").read_bytes()


def test_what_a_rule_drops_in_software(folder):
    stray = frame(ECHO, 70)[:12] + b"\x88\xb6" + bytes(50)
    with two_pipes(folder) as (console, send):
        console.check("flow", "add", "wan", "eth.type=0x88b6 => drop")
        console.check("flow", "add", "lan", "egress eth.type=0x88b6 => drop")
        with watching_drops(folder, 2, "rx_rule,tx_rule") as seen:
            send(0, [frame(NO_ROUTE), stray, frame(ECHO)])
            send(1, [frame(ECHO), stray + b"!"])
    assert seen == [("rx_rule", 64, stray), ("tx_rule", 65, stray + b"!")]


def test_what_a_full_disk_or_a_broken_pipe_did_not_take(folder):
    frames = [frame(ECHO, size) for size in range(1000, 1018)] + [frame(TWICE)]
    lost = [*frames[15:], frames[-1][:12] + b"\x81\0\0\7" + frames[-1][12:]]
    os.mkfifo(folder / "pipe")
    reader = os.open(folder / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    keys = [f",tx_pcap={folder}/file", f",tx_pcap={folder}/pipe"]
    with two_pipes(folder, keys=keys, status=1) as (console, send):
        with watching_drops(folder, 7, "tx_error") as seen:
            room = 24 + sum(16 + len(data) for data in frames[:15]) + 100
            resource.prlimit(console.outcome.process.pid, resource.RLIMIT_FSIZE, (room, room))
            send(0, frames)
            wait_until(lambda: console.port_stats(0)["drops"]["tx_error"] == 5)
            os.close(reader)
            send(1, frames[:2])
    assert seen == [("tx_error", len(data), data) for data in lost + frames[:2]]


def test_what_a_cards_broken_queue_did_not_send(folder):
    sim = nics("gen=64,pps=500,fault=tx-error@0+0.05")
    with attached(folder, sim, IDLE, ["-P"], app=L2FWD) as console:
        with watching_drops(folder, 3, "tx_error", "udp dst port 9") as seen:
            pass
        assert console.port_stats()["drops"]["tx_error"] >= 3
    assert [drop[:2] for drop in seen] == 3 * [("tx_error", 60)]


def test_reasons_that_are_unknown_or_have_no_packet(folder):
    def notes(*words):
        with capturing(console, *words, stdout=subprocess.DEVNULL) as process:
            process.terminate()
            return [line for line in process.stderr.read().decode().splitlines() if "Note" in line]

    path = folder / "old"
    path.write_text("kept")
    runtime = [*IDLE, "--flow", "0 udp.dst=9 => drop"]
    with attached(folder, nics("gen=64,count=10"), runtime, app=DROPPER) as console:
        for words, expected in [
                (["--drops", "no_rout"], ["'no_rout'", "rx_no_buffer, ", f"no_route, {LONG}"]),
                (["--drops", "app,"], ["reason ''"]), (["--drops", "udp", "port", 9], ["give all"]),
                (["--drops", "rx_rule"], ["port 0, the card only counts rx_rule", "no packet"]),
                ([0, "--drops", "rx_no_buffer,rx_filtered"], ["rx_no_buffer, rx_filtered"]),
                ([7, "--drops"], ["no port 7"]), (["--drops", "--drops"], ["twice"]),
                (["--drops", "app", "wan"], ["PORT --drops REASON FILTER"])]:
            assert_one_message(console.run("capture", "-w", path, *words), *expected)
        wait_until(lambda: console.port_stats()["counters"]["rx_packets_phy"] == 10)
        assert notes("--drops", "no_route") == []
        (note,) = notes("--drops=app,rx_overflow")
        assert "only counts rx_overflow," in note
        (occurred,) = [name for name, count in console.port_stats()["drops"].items() if count]
        (note,) = notes("--drops")
        assert f"only counts {occurred}," in note
    assert path.read_text() == "kept"
