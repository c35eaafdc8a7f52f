"""A port's settings, statistics and events, as dpdk-testpmd sees them."""

import json
import re
import time
from pathlib import Path

import pytest
from scapy.utils import rdpcap

from captures import read_pcap, write_pcap
from frames import MACS, traffic
from programs import BUILD, CPUS, PCI, nics, run, wait_until
from testpmd import DRIVER, console, eal_options, environment

STOPPED = ["--disable-device-start", "--forward-mode=rxonly"]
ONE = eal_options(1)


def playing(folder, frames):
    return nics(f"mac={MACS[0]},in={write_pcap(folder / 'in.pcap', frames)}")


def spinwire(folder, *command):
    return run(BUILD / "spinwire", *command, env=environment(folder))


def link_of(testpmd, port=0):
    return re.search(r"Link status: (\w+)", testpmd(f"show port info {port}"))[1]


OTHER, ADDED, REMOVED = "02:00:00:00:cc:01", "02:00:00:00:cc:02", "02:00:00:00:cc:03"
GROUP, OTHER_GROUP = "01:00:5e:00:00:01", "01:00:5e:00:00:02"


@pytest.mark.parametrize("when", ["stopped", "running"])
@pytest.mark.parametrize("commands, taken", [
    ([], [MACS[0]]),
    (["set promisc 0 on"], [MACS[0], OTHER, ADDED, REMOVED, GROUP, OTHER_GROUP]),
    (["set allmulti 0 on"], [MACS[0], GROUP, OTHER_GROUP]),
    ([f"mac_addr set 0 {OTHER}", f"mac_addr add 0 {REMOVED}", f"mac_addr add 0 {ADDED}",
      f"mac_addr remove 0 {REMOVED}", f"mcast_addr add 0 {OTHER_GROUP}",
      f"mcast_addr add 0 {GROUP}", f"mcast_addr remove 0 {OTHER_GROUP}"], [OTHER, ADDED, GROUP]),
], ids=["own", "promiscuous", "all multicast", "addresses"])
def test_a_port_takes_the_addresses_that_it_is_given(folder, commands, taken, when):
    destinations = [MACS[0], OTHER, ADDED, REMOVED, GROUP, OTHER_GROUP]
    frames = {to: traffic(1, 100, destination=to)[0] for to in destinations}
    sim = nics(f"mac={MACS[0]},in={write_pcap(folder / 'in.pcap', frames.values())},"
               f"out={folder}/out.pcap")
    with console(folder, sim, ["--disable-device-start"], ONE) as testpmd:
        testpmd("set promisc 0 off")
        if when == "running":
            testpmd("set link-down port 0", "port start 0", *commands, "set link-up port 0")
        else:
            testpmd(*commands, "port start 0")
        testpmd("start")
        testpmd.wait_for_count(0, "tx_good_packets", len(taken))
        testpmd.wait_for_count(0, "drop_rx_filtered", len(frames) - len(taken))
    assert read_pcap(folder / "out.pcap") == [frames[to] for to in taken]


@pytest.mark.core
def test_drops_have_their_reasons_and_counters_can_be_cleared(folder):
    frames = [traffic(1, length)[0] for length in (100, 1200, 1300, 1400, 200)]
    with console(folder, playing(folder, frames), STOPPED, ONE) as testpmd:
        testpmd("set link-down port 0", "port start 0", "port config mtu 0 1000",
                "set link-up port 0", "start")
        testpmd.wait_for_count(0, "rx_good_packets", 2)
        testpmd("stop", "port stop 0")
        counts = testpmd.xstats(0)
        assert {name: n for name, n in counts.items() if name.startswith("drop_") and n} == {
            "drop_rx_oversize": 3}
        assert (counts["rx_errors"], counts["rx_good_bytes"]) == (3, 300)
        assert counts["rx_oversize_pkts_phy"] == 3, "the card's own counters outlast a stop"
        testpmd("clear port xstats 0")
        assert not any(testpmd.xstats(0).values())


def test_a_full_queue_counts_as_missed_and_a_queue_can_be_stopped(folder):
    with console(folder, nics("gen=64,pps=20000"), STOPPED, ONE) as testpmd:
        testpmd("port 0 rxq 0 deferred_start on", "port start 0")
        testpmd.wait_for_count(0, "rx_missed_errors", 1)
        assert "Rx queue state: stopped" in testpmd("show rxq info 0 0")
        testpmd("port 0 rxq 0 start", "start")
        testpmd.wait_for_count(0, "rx_good_packets", 2000)
        testpmd("stop", "port stop 0")
        counts = testpmd.xstats(0)
        assert counts["rx_missed_errors"] == counts["drop_rx_no_buffer"]


def test_a_new_mtu_does_not_wait_for_an_app_that_is_not_polling(folder):
    """The library's own wait is 5 s at least. A busy host may need more than one try."""
    def is_prompt():
        testpmd.wait_for_count(0, "rx_missed_errors", testpmd.xstats(0)["rx_missed_errors"] + 1)
        began = time.monotonic()
        mtus.append(1400 - len(mtus))
        testpmd(f"port config mtu 0 {mtus[-1]}")
        return time.monotonic() - began < 5

    mtus = []
    with console(folder, nics("gen=64,pps=5000"), ["--rxd=64"], ONE) as testpmd:
        wait_until(is_prompt)
        assert f"MTU: {mtus[-1]}" in testpmd("show port info 0")
        assert testpmd.xstats(0)["drop_rx_stopped"] == 64 * len(mtus)
        testpmd("port stop 0")
        assert testpmd.free_mbufs() == (16384, 16384)


@pytest.mark.core
def test_a_card_is_still_serviced_once_the_app_has_stopped_polling(folder):
    with console(folder, playing(folder, traffic(40)), ["--rxd=64"], ONE) as testpmd:
        testpmd("start")
        testpmd.wait_for_count(0, "tx_good_packets", 40)
        testpmd("stop")
        start = len(testpmd.output)
        assert spinwire(folder, "port", 0, "--link", "down").returncode == 0
        testpmd.wait_for("Port 0: link state change event", start)
        wait_until(lambda: link_of(testpmd) == "down")
        # All but those in the receive queue: what was sent has been freed.
        wait_until(lambda: testpmd.free_mbufs()[0] >= 16384 - 64)


def test_the_link_its_speed_and_its_callback(folder):
    with console(folder, nics(""), [], ONE) as testpmd:
        wait_until(lambda: link_of(testpmd) == "up")
        assert "Link speed: 100 Gbps" in testpmd("show port info 0")
        for command, state in ("link-down", "down"), ("link-up", "up"):
            start = len(testpmd.output)
            testpmd(f"set {command} port 0")
            testpmd.wait_for("Port 0: link state change event", start)
            wait_until(lambda: link_of(testpmd) == state)
        testpmd("set flow_ctrl rx on 0", "port stop 0")
        assert link_of(testpmd) == "down"
        for speed, shown in ("25000 duplex full", "25"), ("auto duplex auto", "100"):
            testpmd(f"port config 0 speed {speed}", "port start 0")
            wait_until(lambda: f"Link speed: {shown} Gbps" in testpmd("show port info 0"))
            testpmd("port stop 0")
    port = testpmd.report["nics"][0]["port"]
    assert (port["pause_rx"], port["pause_tx"]) == (True, False)


@pytest.mark.core
def test_a_card_is_recovered_while_the_app_does_not_poll(folder):
    with console(folder, nics("gen=64,pps=5000,fault=reset@0.2"), [], ONE) as testpmd:
        testpmd.wait_for("Port 0: error recovering event")
        testpmd.wait_for("Port 0: error recovery successful event")
        testpmd("start")
        testpmd.wait_for_count(0, "tx_good_packets", 2000)
        testpmd("stop", "port stop 0")
        assert testpmd.free_mbufs() == (16384, 16384)


def test_the_app_hears_of_a_card_that_cannot_be_recovered(folder):
    sim = nics("gen=64,pps=5000,fault=unplug@0.2")
    with console(folder, sim, ["--auto-start"], eal_options(1, ",recovery=1")) as testpmd:
        testpmd.wait_for("Port 0: error recovery failed event")
        assert link_of(testpmd) == "down"
        testpmd("stop", "port stop 0")
        assert re.search("net_spinwire0: .*; .*\nFail to start", testpmd("port start 0"))


def test_the_host_takes_a_card_and_the_other_port_goes_on(folder):
    sim = nics("gen=64,pps=5000", "gen=64,pps=5000,fault=unbind@0.5")
    with console(folder, sim, ["--port-topology=loop", "--auto-start"]) as testpmd:
        testpmd.wait_for("Port 1: device removal event")
        testpmd.wait_for("Device is detached")
        testpmd.wait_for_count(0, "rx_good_packets", testpmd.xstats(0)["rx_good_packets"] + 100)
        testpmd("stop", "port stop 0")
        assert testpmd.free_mbufs() == (16384, 16384)
    assert testpmd.report["nics"][1]["unbound"]


def test_ports_come_and_go(folder):
    """Spinwire ends with the last port, and starts again with the next."""
    with console(folder, nics("gen=64,pps=5000", "gen=64,pps=5000"), [], eal_options(0)) as testpmd:
        for card in 0, 1, 0:
            testpmd(f"port attach net_spinwire7,name=wan,pci={PCI[card]},rx_vec_en=0",
                    "port start 0", "start")
            testpmd.wait_for_count(0, "tx_good_packets", 100)
            (port,) = json.loads(spinwire(folder, "stats", "--json").stdout)["ports"]
            assert (port["name"], port["device"], port["rx_path"].split("+")[0]) == (
                "wan", PCI[card], "scalar")
            testpmd("stop", "port stop 0", "port detach 0")
            assert testpmd.free_mbufs() == (16384, 16384)
            assert spinwire(folder, "health").returncode != 0


@pytest.mark.core
def test_the_spinwire_command_sees_the_app(folder):
    with console(folder, nics("gen=100,pps=2000"), ["--auto-start"], ONE) as testpmd:
        testpmd.wait_for_count(0, "rx_good_packets", 10)
        shown = spinwire(folder, "top", "-n", 1, "-d", 0.2).stdout
        assert "dpdk-testpmd" in shown and PCI[0] in shown and len(shown.splitlines()) < 30, shown
        assert "parked" not in shown
        assert spinwire(folder, "health").returncode == 0
        done = spinwire(folder, "capture", 0, "-c", 5, "-w", folder / "seen.pcapng")
        assert done.returncode == 0, done.stderr
        assert [packet.dport for packet in rdpcap(str(folder / "seen.pcapng"))] == [9] * 5
        assert spinwire(folder, "port", 0, "--mtu", 1400).returncode == 0
        assert "MTU: 1400" in testpmd("show port info 0")
        assert spinwire(folder, "port", 0, "--queues", 2).returncode != 0
        assert spinwire(folder, "flow", "add", 0, "udp.dst=7 => drop").returncode == 0
        assert spinwire(folder, "attach", "net_null0").returncode != 0
        testpmd.wait_for("a DPDK program chooses its own ports")
        testpmd.wait_for_count(0, "tx_good_packets", testpmd.xstats(0)["tx_good_packets"] + 10)


def status_of(task):
    return dict(line.split(":\t", 1) for line in (task / "status").read_text().splitlines())


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
def test_it_takes_no_signal_and_none_of_the_lcores_cpus(folder):
    eal = ["--lcores", f"(0,1)@{CPUS[-1]}", *eal_options(0)[2:]]
    with console(folder, nics(""), [], eal) as testpmd:
        launcher = Path(f"/proc/{testpmd.process.pid}")
        app = Path("/proc", (launcher / f"task/{launcher.name}/children").read_text().split()[0])
        caught, before = status_of(app)["SigCgt"], set(app.glob("task/*"))
        testpmd(f"port attach net_spinwire0,pci={PCI[0]}", "port start 0")
        threads = [status_of(task) for task in set(app.glob("task/*")) - before]
        ours = [thread for thread in threads if thread["Name"].startswith("spw")]
        assert status_of(app)["SigCgt"] == caught
    assert len(ours) >= 4, [thread["Name"] for thread in threads]
    assert not any(int(thread["Cpus_allowed"].replace(",", ""), 16) >> CPUS[-1] & 1
                   for thread in ours)


@pytest.mark.core
def test_what_it_lacks_is_refused_with_a_reason(folder):
    with console(folder, nics("", ""), ["--rxq=2", "--txq=2"], ONE) as testpmd:
        for command, message in [
            ("port attach net_spinwire1", "names no card; add one"),
            ("port attach net_spinwire1,pci=eth0", "pci=eth0 is not a PCI address"),
            (f"port attach net_spinwire1,pci={PCI[1]},pci={PCI[2]}", "pci= is given twice"),
            (f"port attach net_spinwire1,pci={PCI[0]}", f"{PCI[0]} is port 0 already"),
            (f"port attach net_spinwire1,pci={PCI[1]},mprq_en=maybe", "mprq_en"),
            (f"port attach net_spinwire1,pci={PCI[1]},representor=[0,1]", "no representors"),
            ("vlan set strip on 0", "stop the port first"),
            ("set flow_ctrl autoneg on 0", "only the mode can be set"),
            (f"port config 0 rss-hash-key ipv4 {'00' * 40}", "key of zeros"),
            ("port config mtu 0 9000", "MTU 9000 does not fit one mbuf"),
        ]:
            assert re.search(rf"^net_spinwire\d: .*{message}", testpmd(command), re.M), command
        assert "MTU: 1500" in testpmd("show port info 0")
        testpmd("port stop 0", "port config 0 loopback 1")
        assert "no loopback mode" in testpmd("port start 0")
        testpmd("port config 0 loopback 0", "port config mtu 0 9000")
        assert "ask for the SCATTER offload" in testpmd("port start 0")
        testpmd("port config 0 rx_offload scatter on", "port config all rxd 16384")
        assert re.search("mb_pool_0 has 16384 .* transmit queues$", testpmd("port start 0"), re.M)
        testpmd("port config all rxd 512", "port start 0")
        wait_until(lambda: link_of(testpmd) == "up")


def test_it_follows_dpdks_options(folder):
    eal = [*ONE, "--file-prefix=upf", "--force-max-simd-bitwidth=64"]
    with console(folder, nics("gen=64,pps=1000"), [], eal):
        assert "(upf)" in spinwire(folder, "top", "-n", 1, "-d", 0.1).stdout
        (port,) = json.loads(spinwire(folder, "stats", "--json").stdout)["ports"]
        assert port["rx_path"].split("+")[0] == "scalar"


def test_runtime_options_come_from_the_environment(folder):
    stats = folder / "the stats.json"
    with console(folder, playing(folder, traffic(7)), STOPPED, ONE,
                 f"--no-telemetry --stats-json '{stats}'") as testpmd:
        testpmd("port start 0", "start")
        testpmd.wait_for_count(0, "rx_good_packets", 7)
        assert spinwire(folder, "health").returncode != 0
    assert json.loads(stats.read_text())["ports"][0]["rx_packets"] == 7
    for options, message in [("--flow '0 => drop'", "has --flow, which is not for a DPDK program"),
                             ("$(true)", "cannot be split"), ("no-huge", "no-huge"),
                             ("--log-level loud", "loud")]:
        with console(folder, nics(""), [], ONE, options) as testpmd:
            assert re.search(rf"^net_spinwire0: .*{message}", testpmd.output, re.M)


def test_it_runs_on_hugepages_and_refuses_a_secondary_process(folder, huge_folder):
    eal = eal_options(1, memory=["--huge-dir", huge_folder])
    own = ["--auto-start", "--total-num-mbufs=4096"]
    with console(folder, nics("gen=64,pps=1000"), own, eal) as testpmd:
        done = run("dpdk-proc-info", "--huge-dir", huge_folder, "--no-pci", "-d", DRIVER, "--",
                   "--stats", env=environment(folder))
        assert "a secondary process cannot share a Spinwire port" in done.stderr, done.stderr
        testpmd.wait_for_count(0, "tx_good_packets", testpmd.xstats(0)["tx_good_packets"] + 10)
