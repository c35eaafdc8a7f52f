"""Debian's mlx5_core drives the model, and talks to a network namespace over a TAP wire."""

import contextlib
import hashlib
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from scapy.contrib.geneve import GENEVE
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.l2 import Ether

from cable import Cable
from guest import Guest
from hosts import Network, address
from programs import CARDS, TIMEOUT, check, words

HOST, GUEST = address(0), address(1)
VLAN_HOST, VLAN_GUEST = "198.51.100.1", "198.51.100.2"
TUNNEL_HOST, TUNNEL_GUEST = "203.0.113.1", "203.0.113.2"
TAG_TYPES = {"802.1Q": 0x8100, "802.1ad": 0x88A8}
# What the kernel says of an emulated CPU that is kept waiting.
SLOW_MACHINE = re.compile(r"\] (clocksource|tsc|TSC|hrtimer|sched|sched_clock|workqueue)[: ]")
DATA = random.Random(1).randbytes(10 << 20)
DIGEST = hashlib.sha256(DATA).hexdigest()

# Sends the file on the first connection, and gives the digest of what the second one brings.
SERVE = """
import hashlib, socket, sys
with socket.create_server(("", 5001)) as server:
    print("listening", flush=True)
    with server.accept()[0] as connection, open(sys.argv[1], "rb") as file:
        connection.sendfile(file)
    print(hashlib.file_digest(server.accept()[0].makefile("rb"), "sha256").hexdigest())
"""
# One datagram from each of so many ports.
SPRAY = """
import socket, sys
for port in range(20000, 20000 + int(sys.argv[3])):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.bind(("", port))
        sender.sendto(bytes(100), (sys.argv[1], int(sys.argv[2])))
"""
PLAIN = """
ip link set eth0 mtu 1500
ethtool --set-priv-flags eth0 rx_cqe_compress off
ethtool --set-priv-flags eth0 rx_striding_rq off skb_tx_mpwqe off
ethtool -K eth0 sg on tso off rxhash on
ethtool -L eth0 combined 1
"""


class Linux:
    """A guest with mlx5_core loaded, and the host at the other end of its cable."""

    def __init__(self, card, guest, host):
        self.card, self.guest, self.host = card, guest, host

    def load(self):
        self.guest.check("""
            dmesg -c >/dev/null
            echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
            echo 8 >/proc/sys/net/ipv4/tcp_min_tso_segs
            modprobe mlx5_core""")
        self.connect()

    def connect(self):
        self.guest.check(f"ip address add {GUEST}/24 dev eth0; ip link set eth0 up")
        self.wait_for("grep -q up /sys/class/net/eth0/operstate")
        # ARP would give up on a slow guest, and drop what was waiting for it.
        check(self.host, "ip", "neighbour", "replace", GUEST, "dev", "tap0", "lladdr",
              self.guest.check("cat /sys/class/net/eth0/address").strip())

    def wait_for(self, test):
        self.guest.check(f"until {test}; do sleep 0.05; done")

    def set_mtu(self, mtu):
        check(self.host, "ip", "link", "set", "tap0", "mtu", mtu)
        self.guest.check(f"ip link set eth0 mtu {mtu}")

    def counters(self):
        found = re.findall(r"(\S+): (\d+)", self.guest.check("ethtool -S eth0"))
        return {name: int(count) for name, count in found}

    @contextlib.contextmanager
    def counting(self):
        """Gives a dict that afterwards says how far each of Linux's counters moved."""
        before, moved = self.counters(), {}
        yield moved
        moved.update({name: count - before.get(name, 0) for name, count in self.counters().items()})

    def complaints(self):
        """Takes what the kernel has logged as a warning or worse."""
        lines = re.findall(r"^<[0-4]>.*", self.guest.check("dmesg -r -c"), re.M)
        return [line for line in lines if not SLOW_MACHINE.search(line)]

    def statistic(self, protocol, name):
        names, counts = self.guest.check(f"grep ^{protocol}: /proc/net/snmp").splitlines()
        return int(dict(zip(names.split(), counts.split()))[name])

    def udp_datagrams(self):
        return self.statistic("Udp", "NoPorts")

    def exchange(self, host=HOST):
        """Pings, and moves the data both ways. Returns how far the counters moved."""
        command = words(self.host, sys.executable, "-c", SERVE, self.guest.share / "data")
        with self.counting() as moved, subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout.readline() == b"listening\n"
                received = self.guest.check(f"""
                    until ping -q -c 1 -s 1000 {host} >/dev/null; do sleep 0.05; done
                    nc {host} 5001 -e sh -c 'cat >/tmp/data'
                    nc {host} 5001 -e cat /tmp/data
                    sha256sum /tmp/data""")
                sent = server.communicate(timeout=TIMEOUT)[0].decode()
            finally:
                server.kill()
        assert received.split()[0] == sent.strip() == DIGEST
        assert min(moved["rx_bytes"], moved["tx_bytes"]) > len(DATA)
        assert self.statistic("Tcp", "InCsumErrors") == 0
        return moved

    def spray(self, port, flows, to=GUEST, arrives=True):
        """Sends UDP to the guest, and returns how far the counters moved."""
        before = self.udp_datagrams()
        with self.counting() as moved:
            check(self.host, sys.executable, "-c", SPRAY, to, port, flows)
            # The reply follows the datagrams along the wire.
            self.wait_for(f"ping -q -c 1 {HOST}")
            # But other queues have other CPUs, which may be behind.
            self.guest.wait_until(lambda: not arrives or self.udp_datagrams() >= before + flows,
                                  "the datagrams")
        return moved


@contextlib.contextmanager
def booted(folder, card, keys="", iommu="pt"):
    with Network() as network:
        keys = f"card={card},tap=tap0,{keys}"
        with Guest(folder, keys, cpus=4, iommu=iommu, prefix=network.prefix) as guest:
            (guest.share / "data").write_bytes(DATA)
            try:
                linux = Linux(card, guest, network.host(0))
                linux.load()
                yield linux
            finally:
                (guest.share / "data").unlink()


def unload(linux):
    """Ends the guest, and returns the card's report."""
    linux.guest.check("rmmod mlx5_core")
    assert linux.complaints() == []
    linux.guest.stop()
    assert linux.guest.report["violations"] == []
    (nic,) = linux.guest.report["nics"]
    assert nic["objects_leaked"] == 0
    return nic


@pytest.fixture(scope="module", params=CARDS)
def loaded(request, tmp_path_factory):
    with booted(tmp_path_factory.mktemp("linux"), request.param) as linux:
        linux.log_of_probe = linux.complaints()
        yield linux


@pytest.fixture
def linux(loaded):
    """With every feature that a test switches on switched off."""
    check(loaded.host, "ip", "link", "set", "tap0", "mtu", 1500)
    loaded.guest.check(PLAIN)
    yield loaded
    assert loaded.complaints() == []
    assert "violation" not in loaded.guest.stderr


# These two come before the tests that share a guest, since only one Network can exist at a time.
def test_the_card_touches_only_what_linux_has_mapped(folder):
    with booted(folder, "cx6dx", iommu="strict") as linux:
        linux.exchange()
        assert unload(linux)["wqes"]["umr"] > 0


def test_it_recovers_from_the_models_faults(folder):
    # The flap repeats, as the fault clock starts before Linux has raised the link.
    with booted(folder, "cx6dx", "fault=link-flap@1+3,fault=rx-error@0,fault=tx-error@0") as linux:
        linux.wait_for("dmesg | grep -o 'Link [ud]' | xargs | grep -q 'Link u Link d Link u'")
        linux.exchange()
        counters = linux.counters()
        assert (counters["rx_recover"], counters["tx_recover"]) == (1, 1)
        assert any("Error cqe" in line for line in linux.complaints())
        faults = unload(linux)["faults"]
        assert faults.pop("link-flap") >= 1 and faults == {"rx-error": 1, "tx-error": 1}


def test_it_probes_and_the_link_comes_up(loaded):
    assert loaded.log_of_probe == []
    speed = 25000 if loaded.card == "cx4lx" else 100000
    assert f"Speed: {speed}Mb/s" in loaded.guest.check("ethtool eth0")


def test_plain_queues(linux):
    moved = linux.exchange()
    assert moved["rx_csum_complete"] > 7000 and moved["tx_csum_partial"] > 7000
    assert moved["rx_cqe_compress_pkts"] == moved["tx_mpwqe_pkts"] == moved["tx_tso_packets"] == 0


def test_jumbo_frames_scatter(linux):
    linux.set_mtu(9000)
    moved = linux.exchange()
    assert moved["rx_8192_to_10239_bytes_phy"] > 1000 and moved["rx_mpwqe_filler_cqes"] == 0


def test_striding_rq(linux):
    linux.guest.check("ethtool --set-priv-flags eth0 rx_striding_rq on")
    linux.exchange()
    # Only frames of several strides leave a rest, and Linux counts nothing else of striding.
    linux.set_mtu(9000)
    assert linux.exchange()["rx_mpwqe_filler_cqes"] > 0


@pytest.mark.parametrize("striding", ["off", "on"])
def test_cqe_compression(linux, striding):
    # Linux asks for checksums in the mini-CQEs, and warns unless it may do without the hashes.
    linux.guest.check(f"""
        ethtool -K eth0 rxhash off
        ethtool --set-priv-flags eth0 rx_striding_rq {striding} rx_cqe_compress on""")
    moved = linux.exchange()
    assert moved["rx_cqe_compress_pkts"] > moved["rx_cqe_compress_blks"] > 0


def test_multi_packet_tx(linux):
    if linux.card in ("cx4lx", "vf"):
        pytest.skip("this card cannot use enhanced MPW")
    # Linux puts only packets in one piece into such a WQE.
    linux.guest.check("ethtool --set-priv-flags eth0 skb_tx_mpwqe on; ethtool -K eth0 sg off")
    moved = linux.exchange()
    assert moved["tx_mpwqe_pkts"] > moved["tx_mpwqe_blks"] > 0


def test_tso(linux):
    linux.guest.check("ethtool -K eth0 tso on")
    moved = linux.exchange()
    assert moved["tx_tso_bytes"] > len(DATA) / 2
    assert moved["tx_packets_phy"] > 2 * moved["tx_tso_packets"]


@pytest.mark.parametrize("protocol, stripping", [("802.1Q", "on"), ("802.1Q", "off"),
                                                 ("802.1ad", "off")])
def test_vlan(linux, protocol, stripping):
    command = words(linux.host, sys.executable, Path(__file__).with_name("tagger.py"), "tap0",
                    "tagged", TAG_TYPES[protocol], 7)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as tagger:
        assert tagger.stdout.readline() == b"ready\n"
        check(linux.host, "ip", "address", "add", f"{VLAN_HOST}/24", "dev", "tagged")
        check(linux.host, "ip", "link", "set", "tagged", "mtu", 1496, "up")
        try:
            linux.guest.check(f"""
                modprobe 8021q
                ethtool -K eth0 rxvlan {stripping}
                ip link add link eth0 name tagged type vlan protocol {protocol} id 7
                ip address add {VLAN_GUEST}/24 dev tagged
                ip link set tagged up""")
            moved = linux.exchange(VLAN_HOST)
        finally:
            linux.guest.run("ip link delete tagged")
    assert moved["tx_added_vlan_packets"] > 7000
    assert (moved["rx_removed_vlan_packets"] > 7000) == (stripping == "on")


def test_tso_inside_vxlan(linux):
    if linux.card == "vf":
        pytest.skip("Linux offloads VXLAN only on a PF")
    tunnel = "link add tunnel up type vxlan id 7 dstport 4789 noudpcsum remote"
    check(linux.host, "ip", tunnel.split(), GUEST, "dev", "tap0")
    check(linux.host, "ip", "address", "add", f"{TUNNEL_HOST}/24", "dev", "tunnel")
    try:
        linux.guest.check(f"""
            modprobe vxlan
            ethtool -K eth0 tso on
            ip {tunnel} {HOST} dev eth0
            ip address add {TUNNEL_GUEST}/24 dev tunnel""")
        moved = linux.exchange(TUNNEL_HOST)
    finally:
        linux.guest.run("ip link delete tunnel")
        check(linux.host, "ip", "link", "delete", "tunnel")
    assert moved["tx_tso_inner_bytes"] > len(DATA) / 2 and moved["tx_csum_partial_inner"] > 0


def test_checksums_inside_geneve_go_by_swp(linux):
    """Nothing answers, so scapy judges a SYN."""
    if linux.card == "cx4lx":
        pytest.skip("this card has no SWP")
    cable, sent = Cable(linux.host, "tap0"), []
    before = linux.guest.report_so_far()["nics"][0]["features"]["inner_swp"]
    try:
        linux.guest.check(f"""
            modprobe geneve
            ip link add tunnel up type geneve id 7 noudpcsum remote {HOST}
            ip address add {TUNNEL_GUEST}/24 dev tunnel
            ip neighbour add {TUNNEL_HOST} dev tunnel lladdr 02:00:00:00:00:99
            nc -w 1 {TUNNEL_HOST} 9 || true""")
        linux.guest.wait_until(lambda: sent.extend(
            each for each in map(Ether, cable.take()) if GENEVE in each and TCP in each) or sent)
    finally:
        linux.guest.run("ip link delete tunnel")
    expected = sent[0].copy()
    del expected[TCP].chksum
    assert bytes(sent[0]) == bytes(expected)
    assert linux.guest.report_so_far()["nics"][0]["features"]["inner_swp"] > before


@pytest.mark.parametrize("function", ["xor", "toeplitz"])
def test_four_rss_queues(linux, function):
    linux.guest.check(f"ethtool -L eth0 combined 4; ethtool -X eth0 hfunc {function}")
    linux.exchange()
    moved = linux.spray(port=9, flows=256)
    assert min(moved[f"rx{queue}_packets"] for queue in range(4)) > 16


def test_ip_in_ip_is_spread_by_the_inner_packet(linux):
    if linux.card == "cx4lx":
        pytest.skip("this card has no flex parser")
    linux.guest.check("ethtool -L eth0 combined 4; ethtool -X eth0 hfunc toeplitz")
    own = linux.guest.check("cat /sys/class/net/eth0/address").strip()
    outer = Ether(src="02:00:00:00:00:99", dst=own) / IP(src=VLAN_HOST, dst=VLAN_GUEST)
    before = linux.counters()

    def received():
        now = linux.counters()
        return [now[f"rx{queue}_packets"] - before[f"rx{queue}_packets"] for queue in range(4)]

    Cable(linux.host, "tap0").send(
        bytes(outer / IP(src=TUNNEL_HOST, dst=TUNNEL_GUEST) / UDP(sport=port, dport=9))
        for port in range(20000, 20256))
    linux.guest.wait_until(lambda: sum(received()) >= 256)
    assert min(received()) > 16


def test_rules_steer_and_drop(linux):
    linux.guest.check("""
        ethtool -L eth0 combined 4
        ethtool -X eth0 equal 1
        ethtool -N eth0 flow-type udp4 dst-port 7 action 3 loc 1
        ethtool -N eth0 flow-type udp4 dst-port 8 action -1 loc 2""")
    try:
        assert linux.spray(port=7, flows=100)["rx3_packets"] == 100
        dropped = linux.spray(port=8, flows=100, arrives=False)
        assert dropped["rx_packets"] < 50 and dropped["rx_packets_phy"] > 100
    finally:
        linux.guest.check("ethtool -N eth0 delete 1; ethtool -N eth0 delete 2")
    moved = linux.spray(port=7, flows=100)
    linux.guest.check("ethtool -X eth0 default")
    assert moved["rx0_packets"] > 100 and moved["rx3_packets"] == 0


def test_promiscuous_mode(linux):
    if linux.card == "vf":
        pytest.skip("an untrusted VF cannot be promiscuous")
    stranger = address(2)
    check(linux.host, "ip", "neighbour", "replace", stranger, "lladdr", "02:00:00:00:00:99",
          "dev", "tap0")

    def received():
        return linux.spray(port=9, flows=100, to=stranger, arrives=False)["rx_packets"]

    assert received() < 50
    linux.guest.check("ethtool -K eth0 rxvlan off; ip link set eth0 promisc on")
    # The driver tells the card later, from a work queue.
    linux.guest.wait_until(lambda: received() > 100)
    linux.guest.check("ip link set eth0 promisc off")


def test_its_self_test_passes(linux):
    # The driver gives its frame only 200 ms to come back.
    result = linux.guest.check("until ethtool -t eth0 >result; do sleep 1; done; cat result")
    assert "PASS" in result and re.search(r"Loopback Test\s+0", result)


def test_drop_counters(linux):
    own = bytes.fromhex(linux.guest.check("cat /sys/class/net/eth0/address").replace(":", ""))
    source = bytes.fromhex("020000000099")
    too_long = own + source + b"\x88\xb5" + bytes(8000)
    pause = bytes.fromhex("0180c2000001") + source + b"\x88\x08\x00\x01" + bytes(44)
    not_joined = bytes.fromhex("01005e010203") + source + b"\x88\xb5" + bytes(46)
    with linux.counting() as moved:
        Cable(linux.host, "tap0").send([too_long] * 3 + [pause] * 5 + [not_joined] * 7)
        linux.wait_for(f"ping -q -c 1 {HOST}")
    if linux.card == "vf":
        # Its port's MTU is the PF's, so the frames get as far as its buffers.
        assert moved["rx_oversize_pkts_buffer"] == 3
    else:
        assert (moved["rx_oversize_pkts_phy"], moved["rx_steer_missed_packets"]) == (3, 7)
    assert moved["rx_pause_ctrl_phy"] == moved["rx_mac_control_phy"] == 5


def test_it_reads_its_queues_back(linux):
    pci = linux.guest.pci[0]
    port = linux.guest.check("devlink port").partition(": ")[0]
    for reporter in ("rx", "tx"):
        text = linux.guest.check(f"devlink health diagnose {port} reporter {reporter}")
        assert set(re.findall(r"HW state: (\d+)", text)) == {"1"}
    sizes = linux.guest.check(f"cat /sys/kernel/debug/mlx5/{pci}/EQs/*/num_eqes").split()
    # Of the EQs for commands, for events and for completions, each with its spare entries.
    assert {256, 8192, 2048} <= {int(size, 0) for size in sizes}


def test_speed_fec_and_pause_are_set(linux):
    if linux.card == "vf":
        pytest.skip("they are its PF's to set")
    linux.guest.check("ethtool -s eth0 speed 10000 duplex full autoneg off")
    linux.wait_for("ethtool eth0 | grep -q 'Speed: 10000Mb/s'")
    assert "Auto-negotiation: off" in linux.guest.check("ethtool eth0")
    for name, shown in (("baser", "BaseR"), ("off", "Off")):
        linux.guest.check(f"ethtool --set-fec eth0 encoding {name}")
        linux.wait_for(f"ethtool --show-fec eth0 | grep -q 'Active FEC encoding: {shown}'")
    shown = linux.guest.check("ethtool -A eth0 rx off tx on; ethtool -a eth0")
    assert re.search(r"RX:\s+off\s+TX:\s+on", shown)


def test_devlink_reloads_it(linux):
    linux.guest.check(f"devlink dev reload pci/{linux.guest.pci[0]}")
    linux.connect()
    linux.exchange()
    assert linux.guest.report_so_far()["nics"][0]["commands"]["INIT_HCA"] == 2


def test_it_unloads_with_nothing_left(loaded):
    nic = unload(loaded)
    assert nic["commands"]["DISABLE_HCA"] == nic["commands"]["ENABLE_HCA"]
    assert nic["page_requests"] > 0
