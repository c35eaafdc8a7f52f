"""spinwire stats, exporter, top, flow and port."""

import http.client
import re
import shlex
import subprocess

import pytest

from captures import random_frames, write_pcap
from live_support import NULL_PORT, ODD, PROMTOOL, SPINWIRE, Console, attached, needs
from programs import (PCI, ROOT, TIMEOUT, assert_one_message, check, needs_root, nics, run,
                      wait_until)


def test_stats_agree_with_what_was_sent(folder):
    frames = random_frames(500)
    arp = [frame for frame in frames if frame[12:14] == b"\x08\x06"]
    sim = nics(f"in={write_pcap(folder / 'in.pcap', frames)}")
    rule = "eth.type=0x0806 => count, drop"
    with attached(folder, sim, ["--flow", f"0 {rule}"]) as console:
        passed = len(frames) - len(arp)
        wait_until(lambda: console.port_stats()["counters"]["tx_packets_phy"] == passed)
        stats = console.json("stats")
        port, pool = stats["ports"][0], stats["pools"][0]
        assert port["counters"]["rx_packets_phy"] == len(frames)
        assert port["rx_packets"] == port["rx_queues"][0]["packets"] == passed
        assert port["drops"]["rx_rule"] == port["flows"][0]["packets"] == len(arp)
        assert port["link"] == {"state": "up", "speed_mbps": 100000}
        assert pool["in_app"] == 0 and pool["in_rx"] > 900
        text = console.check("stats")
        assert f" {len(arp)}  dropped: rx_rule\n" in text and " 500  device: rx_packets_phy" in text
        metrics = console.check("stats", "--prometheus")
        assert f'drops_total{{port="0",name="{PCI[0]}",reason="rx_rule"}} {len(arp)}\n' in metrics
        assert re.search(rf"^spinwire_flow_packets_total.* {len(arp)}$", metrics, re.M)


def test_a_count_that_a_dead_card_cannot_tell_is_left_out(folder):
    rule = "udp.dst=9 => count, drop"
    with attached(folder, nics("reset=off,fault=fw-fatal@0.01"), ["--flow", f"0 {rule}"],
                  ready=False, status=1) as console:
        console.outcome.wait_for_message("firmware has crashed")
        assert [flow["rule"] for flow in console.port_stats()["flows"]] == [rule]
        assert rule not in console.check("stats")


@pytest.mark.parametrize("keys", ["rxq_cqe_comp_en=0", "rxq_cqe_comp_en=1", "rxq_cqe_comp_en=9"])
def test_queue_fill_counts_what_waits(folder, keys):
    sim = nics("gen=64,count=700,pps=1000000")
    with attached(folder, sim, ["-a", f"{PCI[0]},{keys}"], ["late"], ready=False) as console:
        wait_until(lambda: console.run("call", "deaf", "on").returncode == 0)
        wait_until(lambda: console.run("call", "late", "off").returncode == 0)
        wait_until(lambda: console.port_stats()["rx_queues"][0]["used"] == 700)
        console.check("call", "deaf", "off")
        wait_until(lambda: console.port_stats()["rx_packets"] == 700)
        assert console.port_stats()["rx_queues"][0]["used"] == 0


def test_names_stay_text(folder):
    with attached(folder, runtime=[*NULL_PORT, "--file-prefix", ODD]) as console:
        console.check("call", "add", ODD)
        stats = console.json("stats")
        assert stats["instance"] == ODD and list(stats["app"]["gauges"]) == [ODD]
        for command in [["stats"], ["top", "-n", 1, "-d", 0.05]]:
            assert 'a"b\\c??[31m?}é' in console.check(*command)
        assert console.check("stats", "--json").isascii()
        assert (r'spinwire_app_value{name="a\"b\\c\n\\x1b[31m\\x9b}é"} -5'
                in console.check("stats", "--prometheus").splitlines())


@pytest.mark.skipif(not PROMTOOL, reason="needs promtool: run tests/live/fetch-promtool")
def test_promtool_accepts_the_metrics(folder):
    runtime = ["-a", PCI[0], "--vdev", "net_null0,no-rx=1", "--file-prefix", ODD,
               "--flow", "0 udp.dst=9 => count, queue 0"]
    with attached(folder, nics("gen=64,count=100"), runtime) as console:
        console.check("call", "add", ODD)
        metrics = console.check("stats", "--prometheus")
    done = run(PROMTOOL, "check", "metrics", input=metrics)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    series = [line.rsplit(" ", 1)[0] for line in metrics.splitlines() if line[0] != "#"]
    assert len(series) == len(set(series))
    manual = (ROOT / "docs/tasks/operating.md").read_text()
    families = re.findall(r"^# TYPE spinwire_(\w+)", metrics, re.M)
    assert len(families) > 30 and [name for name in families if f"`{name}`" not in manual] == []


def test_the_exporter_outlives_the_app(folder):
    console = Console(folder)
    with console.start("exporter", "--listen", "127.0.0.1:0", stdout=subprocess.PIPE,
                       stderr=subprocess.PIPE, text=True) as exporter:
        line = exporter.stdout.readline()
        if not line and "left out" in exporter.stderr.read():
            pytest.skip("the exporter needs libmicrohttpd-dev")
        port = int(re.fullmatch(r"Serving http://127.0.0.1:(\d+)/metrics\n", line)[1])

        def fetch(path="/metrics", method="GET"):
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT)
            connection.request(method, path)
            with connection.getresponse() as response:
                return response.status, response.read().decode()

        assert fetch()[1].endswith("\nspinwire_up 0\n")
        with attached(folder, runtime=NULL_PORT):
            status, text = fetch()
            assert status == 200 and "\nspinwire_up 1\n" in text and "port_rx_packets" in text
        assert fetch()[1].endswith("\nspinwire_up 0\n")
        assert fetch("/other")[0] == 404 and fetch(method="POST")[0] == 405
        assert_one_message(console.run("exporter", "--listen", f"127.0.0.1:{port}"), "in use")
        assert_one_message(console.run("exporter", "--listen", "127.0.0.1:65536"), "--listen")
        exporter.terminate()
        assert exporter.wait(TIMEOUT) == 0


@needs_root
def test_the_exporter_listens_on_loopback_unless_told(folder):
    script = 'ip link set lo up && exec "$0" exporter'
    with subprocess.Popen(["unshare", "-n", "sh", "-c", script, SPINWIRE], env=Console(folder).env,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as exporter:
        line = exporter.stdout.readline()
        exporter.terminate()
    if "left out" in line or line.startswith("unshare:"):
        pytest.skip(line)
    assert line == "Serving http://127.0.0.1:9855/metrics\n"


@needs("tmux")
def test_top_in_a_terminal_of_80_by_24(folder):
    def tmux(*command):
        return check("tmux", "-f", "/dev/null", "-S", "tmux", *command, cwd=folder, env=console.env)

    def wait_for_screen(pattern):
        wait_until(lambda: re.search(pattern, tmux("capture-pane", "-p"), re.S))

    with attached(folder, nics("gen=64,pps=2000"), ["--flow", "0 udp.dst=9 => drop"]) as console:
        lines = console.check("top", "-n", 1, "-d", 0.05).splitlines()
        assert max(map(len, lines)) <= 80
        top = f"{shlex.quote(str(SPINWIRE))} top -d 0.1; echo status $?; sleep {TIMEOUT}"
        tmux("new-session", "-d", "-x", 80, "-y", 24, top)
        try:
            wait_for_screen(rf"^live-app.*{PCI[0]} up 100G.*rx_rule +[1-9].*%  \[.*q quits")
            for number in range(3, 12):
                console.check("call", "add", f"gauge{number}")
            wait_for_screen(r"^live-app.*arrows scroll through 5 more")
            tmux("send-keys", *["Down"] * 9)
            wait_for_screen(r"gauge11 +-5\n")
            tmux("send-keys", "q")
            wait_for_screen(r"^status 0\n")
        finally:
            tmux("kill-server")


def test_rules_come_and_go_under_traffic(folder):
    runtime = ["-a", f"{PCI[0]},name=wan", "--vdev", "net_null0,no-rx=1"]
    with attached(folder, nics("gen=64,pps=2000"), runtime) as console:
        rule = int(console.check("flow", "add", "wan", "udp.dst=9 => count, drop"))
        other = int(console.check("flow", "add", "0 tcp.dst=80 => drop"))
        wait_until(lambda: console.json("flow", "list", "wan")[0]["packets"] > 0)
        assert re.search(rf" {other} +- +-  tcp.dst=80 => drop\n", console.check("flow", "list"))
        console.check("flow", "del", 0, rule)
        assert [entry["id"] for entry in console.json("flow", "list")] == [other]
        before = console.port_stats()
        assert before["drops"]["rx_rule"] > 0
        wait_until(lambda: console.port_stats()["rx_packets"] > before["rx_packets"])
        for command, expected in [(["del", 0, rule], "flow list"), (["del", 0, "x"], "no rule 'x'"),
                                  (["add", 0, "udp.dts=1 => drop"], "udp.dts"),
                                  (["add", 1, "udp.dst=1 => queue 9"], "no receive queue 9"),
                                  (["list", "lan"], "no port 'lan'"), (["add", 0], "no rule"),
                                  (["remove"], "del PORT ID"), (["list", "-x"], "-x")]:
            assert_one_message(console.run("flow", *command), expected)


@pytest.mark.parametrize("card, firmware, speeds", [
    ("cx6dx", "22.36.1010", [10000, 25000, 100000]), ("cx4lx", "14.32.1010", [10000, 25000])])
def test_port_settings_reach_the_card(folder, card, firmware, speeds):
    def change(*settings):
        console.check("port", 0, *settings)
        console.wait_until_ready()
        return console.json("port", 0)[0]

    with attached(folder, nics(f"card={card}")) as console:
        first = console.json("port")[0]
        assert (first["firmware"], first["pause"], first["autoneg"]) == (firmware, "off", True)
        assert first["supported_speeds_mbps"] == first["allowed_speeds_mbps"] == speeds
        assert first["fec"] == {"setting": "auto", "active": "rs",
                                "supported": ["auto", "off", "baser", "rs"]}
        for settings, expected in [(["--speed", "40G"], "10G, 25G"), (["--speed", "x"], "25G"),
                                   (["--speed", "10G", "--fec", "llrs"], "cannot set FEC"),
                                   (["--autoneg", "off"], "single speed"),
                                   (["--fec", "on"], "baser, rs or llrs")]:
            assert_one_message(console.run("port", 0, "--pause", "both", *settings), expected)
        assert console.json("port")[0] == first

        port = change("--speed", "10G", "--autoneg", "off", "--fec", "baser", "--pause", "rx",
                      "--promiscuous", "off")
        assert port["link"]["speed_mbps"] == 10000 and port["fec"]["active"] == "baser"
        assert (port["autoneg"], port["pause"], port["promiscuous"]) == (False, "rx", False)
        assert "fec          baser; active: baser" in console.check("port")
        assert first == change("--speed", "auto", "--fec", "auto", "--pause", "off",
                               "--promiscuous", "on")


def test_what_a_vf_and_a_software_port_cannot_set(folder):
    with attached(folder, nics("card=vf"), ["-a", PCI[0], *NULL_PORT[1:]]) as console:
        card, null = console.json("port")
        assert "firmware" in card and "firmware" not in null
        assert "tso" in card["in_device"] and "tso" not in card["in_software"]
        assert null["in_device"] == []
        assert "  in software  rules rss types rx-checksum vlan-strip" in console.check("port", 1)
        assert_one_message(console.run("port", 0, "--speed", "25G"), "on the PF")
        assert_one_message(console.run("port", 0, "--link", "down"), "on the PF")
        assert_one_message(console.run("port", 1, "--pause", "rx"), "null port")
        assert_one_message(console.run("port", "--pause", "rx"), "no port was given")


def test_port_tells_of_the_cable_and_the_module(folder):
    flaps = ",".join(f"fault=link-flap@{0.1 * 2 ** n}" for n in range(8))
    with attached(folder, nics(flaps), ready=False) as console:
        wait_until(lambda: "there is no cable" in console.run("port").stdout)
        wait_until(lambda: console.run("call", "module", 2, 0).returncode == 0)
        console.check("call", "module", 3, 6)
        console.outcome.wait_for_message("transceiver reports error 6")
        assert console.json("port")[0]["module"] == {
            "state": "error", "last_error": "it is too hot", "errors": 1, "unplugs": 1}
