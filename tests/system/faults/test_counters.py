"""No counter ever falls, whatever happens, and the sums are exact once the ports have stopped."""

import concurrent.futures
import contextlib
import json
import re
import struct

import pytest
from scapy.all import IP, TCP, Ether

from accounts import assert_exact_sums, assert_receive_sum, lost
from captures import write_pcap
from impatience import impatient_with
from live_support import JSON, NULL_PORT, attached, request
from programs import (BUILD, HELPERS, L2FWD, ONE_WORKER, SIM, TWO_WORKERS, assert_one_message,
                      drained, finished, nics, run, wait_until)

SLEEPING = ["--no-huge", "--idle", "sleep"]
MAC = "02:00:00:00:77:01"
OWN, FOREIGN = (bytes([2, 0, 0, 0, 0x77, last]) + b"\2\0\0\0\0\1\x88\xb5" + bytes(46)
                for last in (1, 2))
PAUSE = bytes.fromhex("0180c2000001 020000000001 8808 0001") + bytes(44)
LOAD, LIGHT_LOAD = "gen=64,flows=16,pps=20000", "gen=64,flows=16,pps=1000"
RULES = ["--flow", "0 udp.src=1024 => count, drop",
         "--flow", "1 egress udp.src=1025 => count, drop"]

# Any other number in the JSON is taken for a counter, so that a new one is tested too.
GAUGES = {"seconds", "memory_bytes", "speed_mbps", "used", "available", "cached", "in_rx", "in_tx",
          "in_app"}


def json_counters(node, path=""):
    if isinstance(node, list):
        node = {item.get("id", index): item for index, item in enumerate(node)
                if not isinstance(item, str)}
    if isinstance(node, dict):
        for key, value in node.items():
            if key not in GAUGES:
                yield from json_counters(value, f"{path}/{key}")
    elif type(node) is int:
        yield path, node


class Watcher:
    """Scrapes an app, and notes each counter that is lower than it has been."""

    def __init__(self, console):
        self.console, self.highest, self.fallen, self.scrapes = console, {}, {}, 0

    def note(self, counters):
        for name, value in counters:
            if value < self.highest.get(name, 0):
                self.fallen[name] = self.highest[name], value
            self.highest[name] = value

    def scrape(self):
        kind, text = self.console.send(request("stats"))
        if "the app is ending" in text:
            raise ConnectionError(text)
        assert kind == JSON, text
        stats = json.loads(text)
        self.note(json_counters(stats))
        self.scrapes += 1
        if self.scrapes % 16 == 1:
            metrics = self.console.run("stats", "--prometheus").stdout
            self.note((name, float(value))
                      for name, value in re.findall(r"^(\w+_total\b.*) (\S+)$", metrics, re.M))
        return stats["ports"]

    def until(self, condition):
        wait_until(lambda: any(condition(self.scrape()) for _ in range(4)))

    def until_more(self, port, key, count):
        goal = self.scrape()[port][key] + count
        self.until(lambda ports: ports[port][key] >= goal)


@contextlib.contextmanager
def watched(folder, cards, runtime=(), own=(), app=L2FWD, **more):
    """Goes on to the app's end, and holds its --stats-json against the scrapes too."""
    with attached(folder, cards, [*SLEEPING, *runtime], own, app, ready=False, **more) as console:
        watcher = Watcher(console)
        yield watcher
    watcher.outcome = console.outcome
    watcher.note(json_counters(console.outcome.stats))
    assert watcher.fallen == {}
    assert any(name.startswith("spinwire_port_drops_total") for name in watcher.highest)


def came_in(port):
    return port["rx_packets"] + lost(port["drops"], sending=False)


def assert_forwarders_sum(outcome):
    source, sink = outcome.stats["ports"][:2]
    assert source["rx_packets"] == sink["tx_packets"] + lost(sink["drops"], sending=True) > 0


def foreign_and_own_frames(folder, toggle=False):
    """Own frames that come between two of the card's answers must not undo foreign ones.

    This card's L2 table drops those with no count of its own.
    """
    frames = [FOREIGN] * 3000 + ([OWN] * 998 + [FOREIGN, PAUSE]) * 30
    cards = nics(f"card=cx5,mac={MAC},in={write_pcap(folder / 'in', frames)},pps=50000", "")
    with watched(folder, cards) as watcher:
        watcher.until(lambda ports: ports[0]["rx_packets"])
        for state in ["on", "off"] * 3 * toggle:
            watcher.console.check("port", 0, "--promiscuous", state)
            watcher.scrape()
        watcher.until(lambda ports: ports[0]["counters"]["rx_packets_phy"] == len(frames))
    assert toggle or watcher.outcome.drops(0)["rx_filtered"] == 3030
    assert_forwarders_sum(watcher.outcome)
    assert_exact_sums(watcher.outcome)


def promiscuous_on_and_off(folder):
    foreign_and_own_frames(folder, toggle=True)


def link_down_and_up(folder):
    with watched(folder, nics(LOAD, ""), RULES) as watcher:
        for _ in range(2):
            watcher.until_more(1, "tx_packets", 1000)
            watcher.console.check("port", 1, "--link", "down")
            watcher.until_more(0, "rx_packets", 4000)
            watcher.console.check("port", 1, "--link", "up")
    assert watcher.outcome.drops(1)["tx_link_down"] > 0
    assert_exact_sums(watcher.outcome)


def queue_faults_and_flaps(folder):
    def faults(*kinds):
        return ",".join(f"fault={kind}@{0.03 * (i + 1):.2f}" for i, kind in enumerate(kinds * 3))

    def all_have_come(ports):
        return (ports[0]["counters"]["rx_queue_rebuilds"] > 1 and ports[1]["link_flaps"]
                and ports[1]["counters"]["tx_queue_rebuilds"] > 1)

    cards = nics(f"{LOAD},{faults('rx-error', 'cq-overrun')}",
                 f"{faults('tx-error', 'cq-overrun')},fault=link-flap@0.3+0.5")
    with watched(folder, cards, RULES, ["--queues", 2], workers=TWO_WORKERS) as watcher:
        watcher.until_more(0, "rx_packets", 1)
        watcher.until(all_have_come)
        watcher.until_more(1, "tx_packets", 2000)
    assert_exact_sums(watcher.outcome)


def tso_frames_dropped(folder, rule=()):
    """Each packet becomes 7 frames."""
    packet = bytes(Ether(src=MAC, dst=MAC) / IP(src="192.0.2.1") / TCP() / bytes(1400))
    cards = nics(f"in={write_pcap(folder / 'in', [packet] * 3000)},pps=5000",
                 "" if rule else "fault=link-flap@0.1+0.3")
    with watched(folder, cards, rule, ["checksums", "tso=200"], HELPERS / "relay") as watcher:
        watcher.until(lambda ports: came_in(ports[0]) == 3000)
    sink, wire = watcher.outcome.stats["ports"][1], watcher.outcome.report["nics"][1]
    assert_forwarders_sum(watcher.outcome)
    assert 7 * sink["tx_packets"] == wire["wire_out"]
    reason, wires_reason = ("tx_rule", "tx_by_rule") if rule else ("tx_link_down",) * 2
    assert 7 * sink["drops"][reason] == wire["dropped"][wires_reason]


def tso_frames_dropped_by_a_rule(folder):
    tso_frames_dropped(folder, ["--flow", "1 egress ipv4.src=192.0.2.1 => drop"])


def close_and_reopen(folder):
    """The app ends by itself, and a scrape may meet that."""
    with watched(folder, nics(LOAD, "", LOAD), own=["reopen"], app=HELPERS / "churn",
                 ends_itself=True) as watcher:
        with contextlib.suppress(OSError, ValueError, struct.error):
            watcher.until(lambda ports: False)
    port = watcher.outcome.stats["ports"][2]
    assert port["rx_packets"] == port["tx_packets"] + lost(port["drops"], sending=True)
    assert watcher.highest["/ports/2/rx_queues/0/packets"] <= port["rx_packets"]


def death(fault):
    def scenario(folder):
        cards = nics(LIGHT_LOAD, f"{LIGHT_LOAD},fault={fault}@0.3", "")
        with watched(folder, cards, RULES + impatient_with(1, 3), status=1) as watcher:
            watcher.until(lambda ports: "failure" in ports[1])
            watcher.until_more(0, "rx_packets", 100)
        assert_forwarders_sum(watcher.outcome)
        assert_receive_sum(watcher.outcome.stats["ports"][0], watcher.outcome.report["nics"][0])
    return scenario


def recoveries(folder):
    cards = nics(f"{LIGHT_LOAD},fault=reset@0.5+0.7,fault-limit=3", LIGHT_LOAD)
    with watched(folder, cards, RULES, ["--queues", 2]) as watcher:
        watcher.until(lambda _: watcher.console.outcome.has_come_back(3))
        watcher.until_more(1, "tx_packets", 100)
    assert_forwarders_sum(watcher.outcome)


def hung_command(folder):
    """Scrapes go on from the cache until the app ends, and the stop cuts the wait short."""
    cards = nics(LIGHT_LOAD, "reset=off,fault=cmd-hang@0.5")
    with watched(folder, cards, RULES + ["--duration", 1.5], status=1, ends_itself=True) as watcher:
        with contextlib.suppress(OSError, ValueError, struct.error):
            watcher.until(lambda ports: "failure" in ports[1])
    assert_forwarders_sum(watcher.outcome)


def attempts_of_a_start(folder, kind):
    runtime = [*SLEEPING, *ONE_WORKER, "--duration", 0.001]
    return finished(folder, nics("", ""), L2FWD, runtime).report["nics"][0][kind]["total"]


def refused_command(folder):
    """It is one of those that read the counters, which cannot fail a port."""
    number = attempts_of_a_start(folder, "fail_command") + 15
    with watched(folder, nics(f"{LOAD},fail-command={number}", "")) as watcher:
        watcher.until(lambda _: "keeps its last counts" in watcher.console.outcome.stderr)
        watcher.until_more(1, "tx_packets", 1000)
    assert_exact_sums(watcher.outcome)


def refused_mapping(folder):
    """It fails a rebuild, or else firmware's request for pages. Either way the card then dies."""
    number = attempts_of_a_start(folder, "fail_map") + 9
    cards = nics(f"{LIGHT_LOAD},fault=rx-error@0.05+0.05,fail-map={number},fault=fw-fatal@1,"
                 "reset=off", LIGHT_LOAD, "")
    with watched(folder, cards, status=1) as watcher:
        watcher.until(lambda ports: "failure" in ports[0] and came_in(ports[1]) > 1100)
    assert_forwarders_sum(watcher.outcome)


SCENARIOS = {job.__name__: job for job in [
    foreign_and_own_frames, promiscuous_on_and_off, link_down_and_up, queue_faults_and_flaps,
    tso_frames_dropped, tso_frames_dropped_by_a_rule, close_and_reopen, refused_command]}
SLOW_SCENARIOS = {fault: death(fault) for fault in ["fw-fatal", "unplug", "fw-stall"]} | {
    job.__name__: job for job in [recoveries, hung_command, refused_mapping]}


@pytest.fixture(scope="module")
def slow_runs(request, tmp_path_factory):
    """The scenarios that mostly wait go on beside the others."""
    chosen = {item.callspec.params.get("name") for item in request.session.items
              if item.module is request.module and hasattr(item, "callspec")
              and not item.get_closest_marker("skip")}
    with concurrent.futures.ThreadPoolExecutor(len(SLOW_SCENARIOS)) as pool:
        yield {name: pool.submit(job, tmp_path_factory.mktemp("slow"))
               for name, job in SLOW_SCENARIOS.items() if name in chosen}


@pytest.mark.parametrize("name", [*SCENARIOS, *SLOW_SCENARIOS])
def test_no_counter_falls_and_the_sums_are_exact(folder, slow_runs, name):
    if name in slow_runs:
        slow_runs[name].result()
    else:
        SCENARIOS[name](folder)


def test_pause_frames_are_in_the_sums(folder):
    outcome = drained(folder, nics(f"in={write_pcap(folder / 'in', [OWN, PAUSE, PAUSE] * 5)}", ""))
    assert outcome.drops(0) == {"rx_mac_control": 10}
    assert_exact_sums(outcome)


def test_a_card_with_no_queue_counter_still_names_what_a_full_queue_missed(folder):
    for number in range(10, 30):
        cards = nics(f"fail-command={number}")
        done = run(SIM, cards, "--", L2FWD, SLEEPING, "--link-wait", 0, "--duration", 0.001)
        if "no queue counter" in done.stderr:
            break
    cards = nics(f"fail-command={number},gen=64,count=3000,pps=1000000")
    with attached(folder, cards, SLEEPING, ["late"], ready=False) as console:
        wait_until(lambda: console.run("call", "deaf", "on").returncode == 0)
        wait_until(lambda: console.run("call", "late", "off").returncode == 0)
        wait_until(lambda: console.port_stats()["counters"]["rx_packets_phy"] == 3000)
    assert "no queue counter" in console.outcome.stderr
    assert console.outcome.drops(0) == {"rx_stopped": 1024, "rx_no_buffer": 3000 - 1024}


def test_drops_on_no_port_are_shown_wherever_drops_are(folder):
    with attached(folder, runtime=NULL_PORT, app=HELPERS / "strays") as console:
        assert re.search(r"^no port\n +7  dropped: ring_full$", console.check("stats"), re.M)
        assert 'port_drops_total{port="none",name="none",reason="ring_full"} 7\n' in console.check(
            "stats", "--prometheus")
        assert re.search(r"^no port +ring_full +0 +7$", console.check("top", "-n", 1, "-d", 0.05),
                         re.M)
    assert console.outcome.stats["no_port"]["drops"]["ring_full"] == 7
    assert re.search(r"^none +7  ring_full 7$", console.outcome.stdout, re.M)


@pytest.mark.parametrize("app", ["l2fwd", "bridge", "pktgen"])
def test_too_many_queues_are_refused_before_they_take_memory(app):
    """With -m 1, any pool would have been refused first."""
    done = run(BUILD / f"spinwire-{app}", ONE_WORKER, "--no-pci", "--no-huge", "-m", 1, "--vdev",
               "net_null0", "--vdev", "net_null1", "--", "--queues", 128)
    assert_one_message(done, "--queues", "128")
