"""net_tap and net_af_xdp, against the kernel's own stack, in namespaces of the test's own."""

import contextlib
import json
import re
import signal
import subprocess
import sys

import pytest

import hosts
from captures import assert_same_frames, random_frames, read_pcap, write_pcap
from live_support import Console, attached, watching_drops
from programs import (
    BUILD,
    L2FWD,
    ONE_WORKER,
    PCI,
    TIMEOUT,
    assert_one_message,
    check,
    needs_driver,
    nics,
    run,
    started,
    wait_until,
    words,
)

pytestmark = [needs_driver("tap"), needs_driver("af_xdp")]

RUNTIME = ONE_WORKER + ["--idle", "sleep", "--no-huge"]
UNCHANGED = ["-P", "--no-mac-updating"]
TAP, XDP = "net_tap0,iface=far0", "net_af_xdp0,iface=near0"
KEEP_TAGS = ["rxvlan", "off", "rx-vlan-stag-hw-parse", "off"]
SEND = """
import socket, sys
with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
    raw.bind(("far0", 0))
    for frame in sys.stdin:
        raw.send(bytes.fromhex(frame))
"""


def ip(network, command):
    return check(network.prefix, "ip", command.split())


def describe(network, name):
    """What `ip` says of an interface; None if there is none."""
    links = json.loads(ip(network, "-json -details link"))
    return next((link for link in links if link["ifname"] == name), None)


def make_veth(network, far="far0", queues=1, mtu=1500):
    each = f"mtu {mtu} numrxqueues {queues} numtxqueues {queues}"
    ip(network, f"link add near0 {each} type veth peer {far} {each}")
    for name in "near0", far:
        ip(network, f"link set {name} up")
    # Else an older kernel, and generic XDP, would have the port refused.
    check(network.prefix, "ethtool", "-K", "near0", *KEEP_TAGS)


def send(network, frames):
    check(network.prefix, sys.executable, "-c", SEND, input="\n".join(f.hex() for f in frames))


def vdevs(*ports):
    return ["--no-pci"] + [word for port in ports for word in ("--vdev", port)]


def l2fwd(folder, network, *ports, own=(), **options):
    runtime = RUNTIME + vdevs(*ports)
    return started(folder, [], L2FWD, runtime, UNCHANGED + list(own), network.prefix, **options)


def recording(folder, network, port, own=(), **options):
    """l2fwd, from that port to a capture."""
    return l2fwd(folder, network, port, f"net_pcap0,tx_pcap={folder}/out", own=own, **options)


def wait_for_capture(outcome, frames):
    size = 24 + sum(16 + len(frame) for frame in frames)
    outcome.wait_for(lambda: (outcome.folder / "out").stat().st_size >= size)


def attempt(network, port, *own, wrapper=()):
    runtime = RUNTIME + vdevs(port) + ["--duration", 0.01]
    return run(network.prefix, list(wrapper), L2FWD, runtime, "--", list(own))


def test_a_tap_changes_in_place(folder, network):
    ports = vdevs(TAP, f"net_pcap0,tx_pcap={folder}/out")
    app = words(network.prefix, L2FWD)
    long_frame = bytes.fromhex("02000000007702000000000188b5").ljust(4014, b"x")
    with attached(folder, (), RUNTIME[2:] + ports, UNCHANGED, app) as console:
        console.check("port", 1, "--mtu", 4000)
        console.check("port", 0, "--mtu", 4000, "--mac", "02:00:00:00:00:77")
        assert_one_message(console.run("port", 0, "--queues", 2), "keeps the receive queues")
        link = describe(network, "far0")
        assert (link["mtu"], link["address"]) == (4000, "02:00:00:00:00:77")
        send(network, [long_frame])
        wait_for_capture(console.outcome, [long_frame])
    assert long_frame in read_pcap(folder / "out")


def test_a_taps_counts_outlast_its_rings(folder, network):
    frames = random_frames(20)
    ports = vdevs(TAP, f"net_pcap0,rx_pcap={write_pcap(folder / 'in', frames)}")
    app = words(network.prefix, L2FWD)
    with attached(folder, (), RUNTIME[2:] + ports, UNCHANGED, app) as console:
        console.outcome.wait_for(lambda: console.port_stats()["tx_packets"] == len(frames))
        console.check("port", 0, "--mtu", 2000)
    assert console.outcome.stats["ports"][0]["tx_packets"] == len(frames)


def test_the_kernel_answers_ping_through_the_example_while_the_rest_is_forwarded(folder, network):
    runtime = RUNTIME + ["-a", PCI[0], "-a", PCI[1], "--vdev", "net_tap0,iface=tap2"]
    cards = nics("tap=tap0", "tap=tap1")
    with started(folder, cards, BUILD / "example-tap", runtime, [], network.prefix) as outcome:
        outcome.wait_for(lambda: "UP" in (describe(network, "tap2") or {}).get("flags", []))
        outside, inside, kernel = (network.host(number) for number in range(3))
        hosts.ping(outside, 1)
        flow = words(outside, "ping", "-q", "-i", 0.002, "-w", TIMEOUT, hosts.address(1))
        with subprocess.Popen(flow, stdout=subprocess.DEVNULL) as other_traffic:
            try:
                hosts.ping(outside, 2)
                hosts.ping(kernel, 0, "-s", 4000)
                hosts.assert_transfer_works(outside, kernel, 2, 1 << 18)
                hosts.assert_transfer_works(outside, inside, 1, 1 << 20)
                assert other_traffic.poll() is None
            finally:
                other_traffic.terminate()
    _, forwarded, tap = outcome.stats["ports"]
    assert forwarded["tx_bytes"] > 1 << 20 > tap["tx_bytes"] > 1 << 18


@pytest.mark.parametrize("keys, path", [("", "copy"), (",mode=skb,busy_budget=0", "generic")])
def test_ping_and_tcp_pass_between_af_xdp_and_a_card(folder, network, keys, path):
    make_veth(network, far="tap1")
    if path == "generic":
        check(network.prefix, "ethtool", "-K", "tap1", "tso", "off")
    runtime = RUNTIME + ["-a", PCI[0], "--vdev", XDP + keys]
    with started(folder, nics("tap=tap0"), L2FWD, runtime, UNCHANGED, network.prefix) as outcome:
        outcome.wait_for_output("port 1")
        west, east = network.host(0), network.host(1)
        hosts.ping(west, 1)
        hosts.ping(east, 0, "-s", 4000)
        hosts.assert_transfer_works(west, east, 1, 1 << 20)
        hosts.assert_transfer_works(east, west, 0, 1 << 20)
    assert outcome.stats["ports"][1]["rx_path"] == path
    assert all(port["tx_bytes"] > 1 << 20 for port in outcome.stats["ports"])


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_is_left_in_the_kernel_however_the_app_ends(network, ending):
    make_veth(network)
    before = describe(network, "near0")
    command = words(network.prefix, L2FWD, RUNTIME, vdevs(XDP, "net_tap0"), "--", "-P")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as app:
        try:
            assert any("port 1" in line for line in app.stdout)
            during = describe(network, "near0")
            assert "xdp" in during and during["promiscuity"] == 1 and describe(network, "dtap0")
        finally:
            app.send_signal(ending)
            app.communicate()
    wait_until(lambda: "xdp" not in describe(network, "near0"))
    assert describe(network, "near0")["promiscuity"] == before["promiscuity"] == 0
    assert not describe(network, "dtap0")
    assert attempt(network, XDP).returncode == 0


@pytest.mark.parametrize("port, mtu, shown", [(TAP, 1500, 2), (TAP, 9000, 2), (XDP, 1500, 1),
                                              (XDP, 3000, 0)])
def test_the_longest_frame_is_whole_and_longer_ones_are_counted(folder, network, port, mtu, shown):
    """A capture cannot show those that the kernel drops, as too long for AF_XDP's buffer."""
    make_veth(network, far="far0" if port == XDP else "unused", mtu=3400)
    frame = random_frames(1)[0]
    frames = [frame + bytes(mtu + extra - len(frame)) for extra in (19, 400, 18)]
    runtime = RUNTIME + vdevs(port, f"net_pcap0,tx_pcap={folder}/out")
    with started(folder, [], L2FWD, runtime, [*UNCHANGED, "--mtu", mtu],
                 [*network.prefix, "env", Console(folder).setting]) as outcome:
        outcome.wait_for_output("port 1")
        if port == TAP:
            assert describe(network, "far0")["mtu"] == mtu
            ip(network, "link set far0 mtu 10000")
        with watching_drops(folder, shown) if shown else contextlib.nullcontext([]) as seen:
            send(network, frames)
        wait_for_capture(outcome, frames[2:])
    assert seen == shown * [("rx_oversize", mtu + 19, frames[2 if port == TAP else 0])]
    assert read_pcap(folder / "out") == frames[2:]
    assert outcome.drops(0) == {"rx_oversize": 2}


@pytest.mark.parametrize("port", [TAP, XDP])
def test_flows_that_the_kernel_spreads_over_queues_all_arrive(folder, network, port):
    make_veth(network, far="far0" if port == XDP else "unused", queues=4)
    udp = "020000000001 020000000002 0800 4500002e 00000000 40110000 c0000201 c0000202 {:04x}0009"
    frames = [bytes.fromhex(udp.format(flow)) + bytes(22) for flow in range(200)]
    with recording(folder, network, port, ["--queues", 4]) as outcome:
        outcome.wait_for_output("port 1")
        send(network, frames)
        wait_for_capture(outcome, frames)
        if port == XDP:
            counters = check(network.prefix, "ethtool", "-S", "near0")
            assert len(re.findall(r"rx_queue_\d_xdp_redirect: [1-9]", counters)) == 4
    assert_same_frames(sorted(read_pcap(folder / "out")), frames)


@pytest.mark.parametrize("port, name", [(TAP, "far0"), (XDP, "near0")])
def test_the_link_follows_the_interface_and_deleting_it_fails_the_port(folder, network, port, name):
    make_veth(network, far="far0" if port == XDP else "unused")
    frames = random_frames(3)
    with recording(folder, network, port, status=1) as outcome:
        outcome.wait_for_output("port 1")
        send(network, frames[:1])
        wait_for_capture(outcome, frames[:1])
        ip(network, f"link set {name} down")
        outcome.wait_for_message("link down")
        ip(network, f"link set {name} up")
        outcome.wait_for_message("link up")
        wait_until(lambda: describe(network, "far0")["operstate"] != "LOWERLAYERDOWN")
        send(network, frames[1:])
        wait_for_capture(outcome, frames)
        ip(network, f"link delete {name}")
        outcome.wait_for_message(f"{name} was deleted")
    assert read_pcap(folder / "out") == frames
    assert outcome.stats["ports"][0]["link_flaps"] == 2


def test_what_is_sent_without_a_link_is_counted(folder, network):
    make_veth(network)
    ip(network, "link set far0 down")
    source = f"net_pcap0,rx_pcap={write_pcap(folder / 'in', random_frames(40))},stop_at_eof=1"
    runtime = RUNTIME + vdevs(XDP, source) + ["--link-wait", 0]
    with started(folder, [], L2FWD, runtime, [], network.prefix, ends_itself=True) as outcome:
        pass
    assert outcome.drops(0) == {"tx_link_down": 40}


def test_a_tap_that_persists_keeps_its_address(network):
    mac = "02:12:34:56:78:9a"
    assert attempt(network, f"{TAP},mac={mac},persist").returncode == 0
    assert describe(network, "far0")["address"] == mac
    assert mac in attempt(network, TAP).stdout.lower()


@pytest.mark.parametrize("kind", ["", "multi_queue"])
def test_a_tap_that_was_made_beforehand_needs_no_rights(network, kind):
    no_rights = ["setpriv", "--bounding-set", "-net_admin"]
    assert_one_message(attempt(network, TAP, wrapper=no_rights), "ip tuntap add far0 mode tap")
    ip(network, f"tuntap add far0 mode tap user 0 {kind}")
    assert_one_message(attempt(network, TAP, wrapper=no_rights), "state to up")
    ip(network, "link set far0 up")
    done = attempt(network, TAP, wrapper=no_rights)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("port, queues", [(TAP, 1), (TAP, 2), (XDP, 1)])
def test_a_second_user_is_refused_and_the_first_is_unharmed(folder, network, port, queues):
    make_veth(network, far="far0" if port == XDP else "unused")
    frames = random_frames(20)
    with recording(folder, network, port, ["--queues", queues]) as outcome:
        outcome.wait_for_output("port 1")
        done = attempt(network, port, "--queues", queues)
        assert_one_message(done, "in use" if port == TAP else "XDP program already")
        send(network, frames)
        wait_for_capture(outcome, frames)
    assert sorted(read_pcap(folder / "out")) == sorted(frames)


def test_each_mistake_has_one_message(network):
    make_veth(network)
    for port, own, expected in [
        ("net_tap0,iface=sixteen-letters-", [], "1 to 15 characters"),
        ("net_tap0,mac=01:00:00:00:00:01", [], "no unicast address"),
        ("net_tap0,mac=02:00:00:00:01", [], "no unicast address"),
        ("net_tap0,iface=near0", [], "is not a TAP"),
        ("net_af_xdp0", [], "iface=NAME"),
        ("net_af_xdp0,iface=absent", [], "no interface absent"),
        ("net_af_xdp0,iface=lo", [], "not an Ethernet interface"),
        (XDP + ",mode=fast", [], "drv or skb"),
        (XDP + ",start_queue=1", [], "no queue 1"),
        (XDP + ",queue_count=1", ["--queues", 2], "queue_count=1"),
        (XDP, ["--mtu", 9000], "at most 3822"),
    ]:
        assert_one_message(attempt(network, port, *own), expected)
    for wrapper, expected in [
        (["setpriv", "--bounding-set", "-net_raw"], "CAP_NET_RAW"),
        (["setpriv", "--bounding-set", "-bpf,-sys_admin"], "CAP_BPF"),
        (["prlimit", "--memlock=65536", "setpriv", "--bounding-set", "-ipc_lock"], "ulimit -l"),
    ]:
        assert_one_message(attempt(network, XDP, wrapper=wrapper), expected)
    assert "xdp" not in describe(network, "near0")
