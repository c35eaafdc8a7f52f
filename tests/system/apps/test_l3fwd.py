"""spinwire-l3fwd with routes from files. Scapy makes the frames, and says what should come out."""

import gzip
import ipaddress
import random

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_RR
from scapy.layers.inet6 import IPv6, IPv6ExtHdrHopByHop
from scapy.layers.l2 import ARP, Dot1Q, Ether
from scapy.utils import checksum

from captures import read_pcap, write_pcap
from live_support import attached
from programs import BUILD, EXHAUSTIVE, ONE_WORKER, TWO_WORKERS, assert_one_message, drained, nics
from programs import finished, run

L3FWD = BUILD / "spinwire-l3fwd"
MACS, SENDER = ["02:00:00:00:77:01", "02:00:00:00:77:02"], "02:00:00:00:55:01"
QUIET_PORTS = ["--no-huge", "--no-pci", "--vdev", "net_null0,no-rx=1,name=wan",
               "--vdev", "net_null1,no-rx=1,name=lan"]
ETH = Ether(dst=MACS[0], src=SENDER)


def v4(**fields):
    return IP(**{"src": "192.0.2.1", "dst": "198.18.1.1", **fields})


def v6(**fields):
    return IPv6(**{"src": "2001:db8::1", "dst": "2001:200:0:1::1", **fields})


def padded(frame):
    return bytes(frame).ljust(60, b"\0")


def routed(packet, port, destination=None):
    packet = packet.copy()
    field = "ttl" if packet.version == 4 else "hlim"
    setattr(packet, field, getattr(packet, field) - 1)
    return padded(Ether(dst=destination or f"02:00:00:00:00:0{port}", src=MACS[port]) / packet)


def through_cards(folder, frames, own=(), runtime=ONE_WORKER):
    source = write_pcap(folder / "in", [padded(frame) for frame in frames])
    cards = nics(f"mac={MACS[0]},in={source},out={folder}/0", f"mac={MACS[1]},out={folder}/1")
    outcome = drained(folder, cards, L3FWD, runtime, own)
    return outcome, [[padded(frame) for frame in read_pcap(folder / port)] for port in "01"]


def by_version(frames):
    """Each version keeps its own order."""
    return sorted(frames, key=lambda frame: frame[12:14])


def with_checksum(wanted):
    return v4(id=(IP(bytes(v4(id=0) / UDP())).chksum - wanted) % 0xFFFF) / UDP()


UDP_18 = UDP(sport=1, dport=2) / bytes(18)
GOOD = [
    v4() / UDP_18, v4(ttl=2) / TCP(), v4(ttl=255, tos=0xB9) / ICMP(), v4(), v4(frag=99) / bytes(9),
    v4(options=IPOption_RR(routers=["0.0.0.0"])) / UDP(), v4(flags="DF") / bytes(1480),
    *(v4(src=source) / UDP_18 for source in ("1.0.0.0", "126.255.255.255", "128.0.0.0",
                                             "169.253.0.1", "169.255.0.1", "223.255.255.255")),
    *(with_checksum(wanted) for wanted in (0, 0xFEFE, 0xFEFF, 0xFF00, 0xFFFE)),
    v6() / UDP(), v6(hlim=2, tc=7, fl=9) / TCP(), v6() / IPv6ExtHdrHopByHop() / UDP(), v6(nh=59),
    v6(src="fec0::1") / bytes(1460),
]
BAD = {
    "not_ip": [ETH / ARP(), ETH / Dot1Q() / v4(),
               Ether(dst=MACS[0], src=SENDER, type=0x0801) / v4()],
    "link_broadcast": [Ether(dst=to, src=SENDER) / ip / UDP_18 for ip in (v4(), v6())
                       for to in ("ff:ff:ff:ff:ff:ff", "01:00:5e:00:00:01")],
    "bad_header": [v4(version=6), v4(ihl=4), v4(ihl=0), v4(len=19), v4(len=0), v4(ihl=6, len=23),
                   v6(version=4), v6(plen=0, nh=0)],
    "bad_checksum": [v4(chksum=1), v4(chksum=1, options=IPOption_RR()),
                     v4(chksum=1) / UDP(dport=4789) / b"\x08\0\0\0\0\0\1\0" / ETH / v4() / UDP()],
    "truncated": [v4(len=47), v4(len=65535), v4(ihl=15, len=60), v6(plen=7, nh=17)],
    "multicast": [v4(dst="224.0.0.5"), v4(dst="239.1.1.1"), v4(dst="255.255.255.255"),
                  v6(dst="ff0e::1")],
    "martian_destination": [v4(dst=to) for to in ("0.0.0.0", "0.1.2.3", "127.0.0.1", "240.0.0.1")]
    + [v6(dst=to) for to in ("::", "::1", "::ffff:192.0.2.1")],
    "martian_source": [v4(src=source) for source in ("0.0.0.0", "127.255.0.1", "224.0.0.1",
                                                     "255.255.255.255")]
    + [v6(src=source) for source in ("::", "::1", "ff02::1")],
    "link_local": [v4(src="169.254.0.1"), v4(dst="169.254.255.1"), v6(src="fe80::1"),
                   v6(dst="febf::1")],
    "ttl_exceeded": [v4(ttl=1), v4(ttl=0), v6(hlim=1), v6(hlim=0)],
    "too_big": [v4() / bytes(1481), v6() / bytes(1461)],
}


@pytest.mark.parametrize("burst", [64, 13])
def test_a_router_forwards_what_it_should_and_names_the_rest(folder, burst):
    (folder / "routes").write_text("0.0.0.0/0 1\n::/0 1\n")
    cases = [(ETH / packet, packet) for packet in GOOD]
    cases += [(bytes(ETH / packet) + b"trailer" * 3, packet) for packet in (GOOD[0], v6() / UDP())]
    cases += [(frame if isinstance(frame, Ether) else ETH / frame, None)
              for frames in BAD.values() for frame in frames]
    cases = [(bytes(frame), packet and routed(packet, 1)) for frame, packet in cases] * 8
    random.Random(burst).shuffle(cases)
    outcome, out = through_cards(folder, [frame for frame, _ in cases],
                                 ["-P", "--routes", folder / "routes", "--rx-burst", burst])
    assert by_version(out[1]) == by_version([frame for _, frame in cases if frame])
    assert outcome.drops(0) == {name: 8 * len(frames) for name, frames in BAD.items()}


def test_a_dpdk_command_line_and_its_default_routes(folder):
    packets = [ip / UDP(sport=flow) for flow in range(20)
               for ip in (v4(dst="198.18.0.9"), v6(dst="2001:200::9"), v4(), v6())]
    lost = [v4(dst="198.18.2.1"), v6(dst="2001:200:0:2::1"), v4(dst="8.8.8.8", ttl=1)]
    own = ["-p", "0x3", "-L", "--config=(0,1,1),(0,0,0), (1, 0, 1)", "--parse-ptype", "--ipv6",
           "--eth-dest=1,0A:bb:cc:dd:ee:0f", "--lookup=fib", "--mode=poll", "--no-numa",
           "--rx-queue-size=256", "--tx-queue-size=512", "--max-pkt-len", 9018, "--mbcache=256"]
    packets.append(v4() / bytes(8980))
    outcome, out = through_cards(folder, [ETH / p for p in packets + lost], own, TWO_WORKERS)
    near = [packet for packet in packets if packet.dst.endswith("9")]
    assert sorted(out[0]) == sorted(routed(packet, 0) for packet in near)
    assert sorted(out[1]) == sorted(routed(packet, 1, "0a:bb:cc:dd:ee:0f") for packet in packets
                                    if not packet.dst.endswith("9"))
    assert outcome.drops(0) == {"no_route": 3} and "2 queues" in outcome.stdout


def through_files(folder, frames, *own):
    ports = ["--vdev", f"net_pcap0,rx_pcap={write_pcap(folder / 'in', frames)},stop_at_eof=1",
             "--vdev", f"net_pcap1,tx_pcap={folder}/out"]
    outcome = finished(folder, [], L3FWD, ["--no-pci", *ports], own)
    return outcome.drops(0), read_pcap(folder / "out")


def test_frames_that_end_early_are_not_read_past_their_end(folder):
    whole = [bytes(ETH / v4() / UDP()), bytes(ETH / v6() / UDP())]
    frames = [frame[:length] for frame in whole for length in range(1, len(frame) + 1)]
    drops, out = through_files(folder, frames)
    assert drops == {"rx_bad_frame": 2 * 13, "truncated": len(frames) - 2 * 13 - 2}
    assert sorted(map(len, out)) == [42, 62]


def test_bursts_and_single_packets_are_judged_alike(folder):
    """Each byte of the headers takes each value, with and without a checksum to match."""
    (folder / "routes").write_text("0.0.0.0/0 1\n")
    model, frames = bytes(ETH / v4(src="169.1.0.1", dst="1.254.0.1") / UDP_18), []
    for at in range(34):
        for value in range(256):
            frame = bytearray(model)
            frame[at] = value
            frames.append(bytes(frame))
            frame[24:26] = checksum(frame[14:24] + frame[26:34]).to_bytes(2, "big")
            frames.append(bytes(frame))
    singly, in_bursts = (through_files(folder, frames, "--routes", folder / "routes", "--rx-burst",
                                       burst) for burst in (1, 64))
    assert singly == in_bursts and len(singly[0]) == 10
    assert all(checksum(frame[14:14 + frame[14] % 16 * 4]) == 0 for frame in singly[1])


def lookups(console, *addresses):
    lines = console.check("call", "lookup", *addresses).splitlines()
    return [line.split(": ", 1)[1].split(" to ")[0] for line in lines]


def test_files_as_people_save_them(folder):
    forms = [
        "10.N.0.0/16 1\n2001:db8:N::/48 0\n",
        "\ufeffprefix,port\r\n10.N.0.0/16,1\r\n\r\n,\r\n2001:DB8:N::/48,0",
        'Routes of 12/31/2026\n\n"Prefix";"Port"\n"10.N.0.0/16";"1";\n"2001:db8:N::/48";"0";\n',
        "# core\r  10.N.0.0/16\t\tlan # why\r2001:0db8:000N:0::/48\u00a0wan\r",
        "10.N.0.0/16 0\n\ufeffR10.N.0.0/16 01\nr 2001:db8:N::/48 0\n",
        "port|route\n1|10.N.0.0/16\nwan|2001:db8:N::/48\n",
    ]
    files = [(form, "utf-8") for form in forms] + [(forms[1], "utf-16-le"), (forms[1], "utf-16-be")]
    own = ["--rule_ipv4", folder / "v4", "--rule_ipv6", folder / "v6"]
    (folder / "v4").write_text("# DPDK's\nR198.51.100.7/24 1\nR203.0.113.9 5\nwan 192.0.2.1\n")
    (folder / "v6").write_text("R2001:0200:0000:0001:0000:0000:0000:0000/64 0 as DPDK\n")
    for number, (form, encoding) in enumerate(files):
        (folder / str(number)).write_bytes(form.replace("N", str(number + 1)).encode(encoding))
        own += ["--routes", folder / str(number)]
    with attached(folder, [], QUIET_PORTS, own, L3FWD) as console:
        numbers = range(1, len(files) + 1)
        assert lookups(console, *(f"10.{n}.9.9" for n in numbers),
                       *(f"2001:db8:{n}::9" for n in numbers)) == [
            *(f"10.{n}.0.0/16 port 1" for n in numbers),
            *(f"2001:db8:{n}::/48 port 0" for n in numbers)]
        assert lookups(console, "198.51.100.1", "192.0.2.1", "2001:200:0:1::", "198.18.0.1") == [
            "198.51.100.0/24 port 1", "192.0.2.1/32 port 0", "2001:200:0:1::/64 port 0", "no route"]
        assert "IPv4 routes: 10\nIPv6 routes: 9\nNext hops: 2\n" in console.check("call", "table")
        assert "'10.1' is not an address" in console.run("call", "lookup", "10.1").stderr
        assert console.run("port", 0, "--queues", 2).returncode
    assert "keeps the queues that it started with" in console.outcome.stderr
    assert console.outcome.stats["app"]["gauges"] == {"ipv4_routes": 10, "ipv6_routes": 9}
    assert "left out 1 route to ports that are not in use" in console.outcome.stderr


def test_a_large_file_agrees_with_python(folder):
    chance, table = random.Random(1), {}
    for _ in range(1_000_000 if EXHAUSTIVE else 20_000):
        length = chance.randint(12, 28)
        table[chance.getrandbits(length) << 32 - length, length] = chance.randrange(2)
    (folder / "routes").write_text("".join(f"{ipaddress.IPv4Address(start)}/{length} {port}\n"
                                           for (start, length), port in table.items()))

    def expected(address):
        for length in range(32, 0, -1):
            if (key := (address >> 32 - length << 32 - length, length)) in table:
                return f"{ipaddress.IPv4Network(key)} port {table[key]}"
        return "no route"

    addresses = [chance.getrandbits(32) for _ in range(50)]
    with attached(folder, [], QUIET_PORTS, ["--routes", folder / "routes"], L3FWD) as console:
        assert f"IPv4 routes: {len(table)}\n" in console.check("call", "table")
        assert lookups(console, *map(ipaddress.IPv4Address, addresses)) == [
            expected(address) for address in addresses]


@pytest.mark.skipif(not EXHAUSTIVE, reason="takes over 1 GiB; set SPINWIRE_EXHAUSTIVE=1")
@pytest.mark.parametrize("line, count, expected", [
    (lambda n: f"10.{n >> 16}.{n >> 8 & 255}.{n & 255} 0\n", 4_000_001, ":4000001: this is past"),
    (lambda n: f"{ipaddress.IPv6Address(n * 3**80 % 2**128)} 0\n", 200_000, "long and scattered"),
])
def test_too_many_routes_are_refused(folder, line, count, expected):
    (folder / "routes").write_text("".join(map(line, range(count))))
    assert_one_message(run(L3FWD, QUIET_PORTS, "--", "--routes", folder / "routes"), expected)


def test_a_bad_line_is_named(folder):
    path = folder / "routes"
    for option, text, expected in [
        ("--routes", "# a\r\n\r\n10.0.0.0/8 1\r\n10.0.0/8 1\r\n", ":4: '10.0.0/8' is not a prefix"),
        ("--routes", "1O.0.0.0/8 lan\n10.0.0.0/8 1", ":1: '1O.0.0.0/8' is not a prefix"),
        ("--routes", "default wan\n10.0.0.0/8 1", ":1: 'default' is not a prefix"),
        ("--routes", "10.0.0.0/33 1", ":1: '10.0.0.0/33' is not a prefix"),
        ("--routes", "10.0.0.1/8 1", ":1: 10.0.0.1/8 has bits set past its length; write 10.0.0.0"),
        ("--routes", "::/0 1\n10.0.0.0/8", ":2: 10.0.0.0/8 has no port"),
        ("--routes", "10.0.0.0/8 4294967297", ":1: port 4294967297 is not in use"),
        ("--routes", "10.0.0.0/8 eth0", ":1: 'eth0' is not a port"),
        ("--routes", "10.0.0.0/8 1 100", ":1: '100' is a third column"),
        ("--routes", "prefix port\n", " has no routes"),
        ("--routes", gzip.compress(b"::/0 1", mtime=0), ":1: this is not text"),
        ("--rule_ipv4", "R::/0 1", ":1: ::/0 is not IPv4"),
        ("--rule_ipv4", "@1.2.3.0/24 4.5.6.0/24 0 : 9 0 : 9 6/0xfe", ":1: this is an ACL's rule"),
    ]:
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        assert_one_message(run(L3FWD, QUIET_PORTS, "--", option, path), f"{path}{expected}")


def test_options_that_are_refused(folder):
    for own, expected in [
        (["--routes", folder], "Is a directory"), (["--routes", folder / "no"], "No such file"),
        (["-E"], "longest prefix"), (["--lookup=acl"], "longest prefix"),
        (["--mode=eventdev"], "no event devices"), (["--eth-link-speed=1000"], "not offered"),
        (["--config=(0,0)"], "not a list"), (["--config=(0,0,999)"], "lcore 999"),
        (["--config=(64,0,0)"], "port 64"), (["--config=(0,1,0)"], "queue 1 of port 0 out of turn"),
        (["--config=(0,0,0),(0,0,0)"], "twice"), (["--eth-dest=0,02:00:00:00:01"], "--eth-dest '"),
        (["--eth-dest=2,02:00:00:00:00:01"], "past the last"), (["--queues=65"], "limit of 128"),
        (["--kernel", "--routes=file"], "ip route add"), (["--kernel=a,b"], "interface's name"),
    ]:
        runtime = ["--lcores", f"0@{ONE_WORKER[1]}"]
        assert_one_message(run(L3FWD, runtime, QUIET_PORTS, "--", own), expected)
