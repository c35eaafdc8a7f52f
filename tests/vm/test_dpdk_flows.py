"""Flow rules that DPDK and Linux's mlx5_ib write, with scapy's frames as the expected ones.

The same commands run over DPDK's mlx5 driver and over ours, and must give the same frames.
The model has no software steering, so all rules are in group 0, which DPDK leaves to firmware.
"""

import contextlib

import pytest
from scapy.layers.l2 import Dot1Q, Ether
from scapy.layers.vxlan import VXLAN

from rte_flow_cases import (DESTINATION, MATCHES, NOT_IP, OTHER, PLAIN, SETTINGS, add, counts, eth,
                            frame, ip4, ip6, udp, vxlan)
from testpmd import DRIVERS, booted

dpdks_alone = pytest.mark.parametrize("running", ["mlx5"], indirect=True)


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    with booted(tmp_path_factory.mktemp("flows"), "card=cx6dx", ours="card=cx6dx") as made:
        yield made


@pytest.fixture(scope="module", params=DRIVERS)
def running(machine, request):
    with machine.testpmd(options="--rxq=4 --txq=4", card=DRIVERS[request.param]) as testpmd:
        testpmd.command("set verbose 1")
        yield testpmd


@pytest.fixture
def testpmd(running):
    before = len(running.guest.report_so_far()["violations"])
    yield running
    running.command("stop", "flow flush 0")
    assert running.guest.report_so_far()["violations"][before:] == []


def fates(testpmd):
    """The queue and mark of each packet that has a mark."""
    return [(packet["queue"], packet["mark"]) for packet in testpmd.packets()
            if packet["mark"] is not None]


def await_counts(testpmd, numbers, expected):
    """DPDK reads all its counters in the background, once a second."""
    with contextlib.suppress(TimeoutError):
        testpmd.guest.wait_until(lambda: counts(testpmd, numbers) == expected)
    assert counts(testpmd, numbers) == expected


@pytest.mark.parametrize("row", MATCHES, ids=lambda row: row[0])
def test_a_match_takes_its_frames_alone(testpmd, row):
    pattern, hit, *misses = row
    add(testpmd, f"{pattern} => mark id 0xabcdef / queue index 3")
    others = [*map(frame, misses), NOT_IP]
    assert sorted(testpmd.forward(others)) == sorted(others) and fates(testpmd) == []
    assert testpmd.forward([frame(hit)]) == [frame(hit)] and fates(testpmd) == [(3, 0xabcdef)]


def test_marks_of_every_width_stay_with_their_frames_in_a_burst(testpmd):
    marks = [0, 0xff, 0x1234, 0x800000, 0xffffef]
    add(testpmd, *(f"eth / ipv4 / udp dst is {port} => mark id {mark} / queue index 1"
                   for port, mark in enumerate(marks, 1)))
    order = [number // 7 % len(marks) for number in range(100)]
    frames = [frame(eth() / ip4() / udp(dport=index + 1)) for index in order]
    assert testpmd.forward(frames) == frames
    assert fates(testpmd) == [(1, marks[index]) for index in order]


def test_the_lower_priority_wins(testpmd):
    add(testpmd, "priority 1 ingress : eth / ipv4 / udp => mark id 1 / queue index 1",
        "priority 0 ingress : eth / ipv4 / udp dst is 7 => mark id 2 / queue index 2")
    testpmd.forward([PLAIN, frame(eth() / ip4() / udp(dport=7))])
    assert sorted(fates(testpmd)) == [(1, 1), (2, 2)]


def test_counters_of_one_bulk_count_apart_and_are_read_together(machine, testpmd):
    before = machine.guest.report_so_far()["nics"][testpmd.number]["commands"]
    ports = range(1, 10)
    numbers = add(testpmd, *(f"eth / ipv4 / udp dst is {port} => count / "
                             f"{'queue index 1' if port % 2 else 'drop'}" for port in ports))
    after = machine.guest.report_so_far()["nics"][testpmd.number]["commands"]
    # Our driver takes one more, which counts all that rules drop.
    most = 1 if testpmd.number == DRIVERS["mlx5"] else 2
    assert after["ALLOC_FLOW_COUNTER"] - before.get("ALLOC_FLOW_COUNTER", 0) <= most
    assert "fall-back" not in testpmd.start_log

    frames = [frame(eth() / ip4() / udp(dport=port)) for port in ports for _ in range(port)]
    kept = [each for each in frames if Ether(each).dport % 2]
    assert testpmd.forward(frames, len(kept)) == kept
    await_counts(testpmd, numbers, [(port, port * len(PLAIN)) for port in ports])


def test_egress_rules_drop_and_count(testpmd):
    numbers = add(testpmd, "egress : eth / ipv4 / udp dst is 7 => count / drop",
                  "egress : eth / ipv4 / udp dst is 9 => count")
    add(testpmd, "eth => queue index 0")
    frames = [frame(eth() / ip4() / udp(dport=7))] * 3 + [PLAIN] * 2 + [NOT_IP]
    assert testpmd.forward(frames, 3) == frames[3:]
    await_counts(testpmd, numbers, [(3, 3 * len(PLAIN)), (2, 2 * len(PLAIN))])


@pytest.mark.parametrize("egress", [False, True], ids=["ingress", "egress"])
@pytest.mark.parametrize("row", SETTINGS, ids=lambda row: row[0])
def test_fields_are_set(testpmd, row, egress):
    rule, before, after = row
    add(testpmd, f"egress : {rule}" if egress else f"{rule} / queue index 1")
    assert testpmd.forward([frame(before)]) == [frame(after)]


@pytest.mark.parametrize("then, after", [
    ("", eth(src=OTHER) / ip4() / udp()),
    ("set_ttl ttl_value 9 / ", eth(src=OTHER) / ip4(ttl=9) / udp()),
], ids=["alone", "then set"])
def test_vxlan_is_taken_off(testpmd, then, after):
    add(testpmd, f"eth / ipv4 / udp / vxlan vni is 7 / eth / ipv4 => vxlan_decap / {then}"
                 "queue index 1")
    assert testpmd.forward([frame(vxlan() / eth(src=OTHER) / ip4() / udp())]) == [frame(after)]


@pytest.mark.parametrize("version", ["ipv4", "ipv6"])
@pytest.mark.parametrize("first", ["", "set_ttl ttl_value 9 / "], ids=["alone", "after set"])
def test_vxlan_is_put_on(testpmd, first, version):
    """The card chooses the UDP source port, and works out no UDP checksum."""
    outer = {"ipv4": ip4(id=0), "ipv6": ip6(hlim=255)}[version]
    testpmd.command(f"set vxlan-with-vlan ip-version {version} vni 4660 udp-src 0 udp-dst 4789 "
                    f"ip-src {outer.src} ip-dst {outer.dst} vlan-tci 5 eth-src {OTHER} "
                    f"eth-dst {DESTINATION}")
    add(testpmd, f"egress : eth / ipv4 => {first}vxlan_encap")
    (sent,) = testpmd.forward([PLAIN])
    assert sent == frame(eth(src=OTHER) / Dot1Q(vlan=5) / outer
                         / udp(sport=Ether(sent).sport, dport=4789, chksum=0)
                         / VXLAN(flags=8, vni=4660) / eth() / ip4(ttl=9 if first else 64) / udp())


@dpdks_alone
def test_an_entry_gains_and_loses_a_destination(testpmd):
    """Linux joins rules that have one match, by changing the first one's entry."""
    first, _ = add(testpmd, *(f"eth / ipv4 => mark id 5 / queue index {queue}" for queue in (1, 2)))
    assert testpmd.forward([PLAIN], 2) == [PLAIN] * 2
    assert sorted(fates(testpmd)) == [(1, 5), (2, 5)]
    testpmd.command(f"flow destroy 0 rule {first}")
    assert testpmd.forward([PLAIN]) == [PLAIN] and fates(testpmd) == [(2, 5)]


@pytest.fixture(scope="module")
def verbs_rule(machine):
    """Starts verbs_rule.c beside testpmd, and gives a function that waits for its frames."""
    program = machine.guest.build("verbs_rule", "-Wl,--no-as-needed", "-libverbs", "-lmlx5")

    def start(kind, count):
        job = machine.guest.start(f"{program} {kind} {count}")
        job.wait_for_output("ready\n")
        return lambda: [*map(bytes.fromhex, job.wait().output.partition("ready\n")[2].split())]

    return start


@dpdks_alone
def test_a_sniffer_copies_frames_before_the_ingress_rules_and_after_the_egress_ones(
        testpmd, verbs_rule):
    dropped = frame(eth() / ip4() / udp(dport=7))
    add(testpmd, "eth / ipv4 / udp dst is 7 => drop",
        "eth / ipv4 / udp dst is 9 => set_tp_src port 5 / queue index 1",
        "egress : eth / ipv4 => set_ttl ttl_value 9")
    copies = verbs_rule("sniffer", 3)
    sent = testpmd.forward([dropped, PLAIN], 1)
    assert sent == [frame(eth() / ip4(ttl=9) / udp(sport=5))]
    assert copies() == [dropped, PLAIN, *sent]


@dpdks_alone
def test_a_dont_trap_rule_takes_a_copy_and_lets_the_frame_go_on(testpmd, verbs_rule):
    add(testpmd, "eth type is 0x88b5 => mark id 5 / queue index 2")
    copies = verbs_rule("dont-trap", 1)
    assert sorted(testpmd.forward([PLAIN, NOT_IP])) == sorted([PLAIN, NOT_IP])
    assert fates(testpmd) == [(2, 5)] and copies() == [NOT_IP]
