"""spinwire-l3fwd --kernel between hosts in namespaces, with Linux as the judge of its table."""

import contextlib
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest

import hosts
from live_support import Console, needs
from programs import BUILD, EXHAUSTIVE, ONE_WORKER, TIMEOUT, TWO_WORKERS, check, is_sanitized
from programs import needs_driver, nics, run, started, wait_until, words

pytestmark = needs_driver("tap")
L3FWD = BUILD / "spinwire-l3fwd"
FAR = ["10.0.1.2", "fd00:1::2"]
# Unpacked by tools/install, as installing the package would start the daemon.
BIRD = shutil.which("bird", path="/usr/sbin:/usr/local/lib/spinwire-tests/usr/sbin")


class Host:
    def __init__(self, prefix):
        self.prefix = prefix

    def check(self, *command, **options):
        return check(self.prefix, *command, **options)

    def ip(self, *lines, version=4):
        self.check("ip", *["-6"] * (version == 6), "-batch", "-", input="\n".join(lines) + "\n")

    def set(self, **settings):
        self.check("sh", "-ec", "".join(f"echo {value} >/proc/sys/net/{name.replace('__', '/')};"
                                        for name, value in settings.items()))

    @contextlib.contextmanager
    def running(self, *command):
        with subprocess.Popen(words(self.prefix, *command), stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    def python(self, script, *arguments):
        return self.running(sys.executable, "-Sc", script, *arguments)


class Router(Host):
    """Port N has 10.0.N.1/24 and fd00:N::1/64."""

    def __init__(self, folder, network):
        super().__init__(network.prefix)
        self.folder, self.network, self.console = folder, network, Console(folder)
        self.set(ipv6__conf__default__disable_ipv6=0, ipv6__conf__default__accept_dad=0,
                 ipv6__conf__all__forwarding=1, ipv4__icmp_ratelimit=0, ipv6__icmp__ratelimit=0)

    @contextlib.contextmanager
    def started(self, sim, runtime, own):
        runtime = ["--no-huge", "--idle", "sleep", *runtime]
        with started(self.folder, sim, L3FWD, runtime, ["--kernel", *own],
                     [*self.prefix, "env", self.console.setting]) as self.outcome:
            self.outcome.wait_for_output("port 3")
            self.wait_for(lambda: self.check("ip", "link").count("LOWER_UP") >= 2)
            self.ip(*(f"address add {address} dev spw{n}" for n in (0, 1)
                      for address in (f"10.0.{n}.1/24", f"fd00:{n}::1/64")))
            yield self

    def wait_for(self, condition):
        self.outcome.wait_for(condition)

    def host(self, n):
        host = Host(self.network.host(n))
        host.set(**{f"ipv6__conf__tap{n}__{key}": 0 for key in ("accept_dad", "disable_ipv6")})
        host.ip(f"address add 10.0.{n}.2/24 dev tap{n}", f"address add fd00:{n}::2/64 dev tap{n}",
                f"route add default via 10.0.{n}.1", f"route add ::/0 via fd00:{n}::1")
        return host

    def lookups(self, *addresses):
        lines = self.console.check("call", "lookup", *addresses).splitlines()
        return [line.split(": ", 1)[1] for line in lines]

    def expect(self, answers):
        """Waits until each address has that answer, but for its neighbours' addresses."""
        def now():
            return [re.sub(r" to \S{17}| unresolved", "", line) for line in self.lookups(*answers)]

        with contextlib.suppress(AssertionError):
            self.wait_for(lambda: now() == list(answers.values()))
        assert dict(zip(answers, now())) == answers

    def metric(self, name):
        metrics = self.console.json("stats")["app"]
        return (metrics["counters"] | metrics["gauges"])[name]

    def wait_for_routes(self, count):
        """It asks seldom, as each question starts a program."""
        self.wait_for(lambda: self.metric("ipv4_routes") == count or time.sleep(0.2))

    def snmp(self, name):
        names, values = self.check("grep", "^Ip:", "/proc/net/snmp").splitlines()
        return int(dict(zip(names.split(), values.split()))[name])


@pytest.fixture
def router(folder, network):
    return Router(folder, network)


def between_cards(router, *own, workers=ONE_WORKER):
    return router.started(nics("tap=tap0", "tap=tap1,card=cx5"), workers, own)


def on_idle_ports(router, *own):
    ports = ["--no-pci", "--vdev", "net_null0,no-rx=1", "--vdev", "net_null1,no-rx=1"]
    return router.started([], ONE_WORKER + ports, own)


def ping(host, address, *options):
    return host.check("ping", "-c", 1, "-i", 0.2, "-w", 60, *options, address)


def error_from(host, address, error, *options):
    def answer():
        done = run(host.prefix, "ping", "-c", 1, "-W", 1, *options, address)
        return done.stdout + done.stderr

    wait_until(lambda: re.search(error, answer()))


@needs("traceroute")
def test_hosts_ping_trace_and_talk_through_it(router):
    with between_cards(router, "--queues", 2, workers=TWO_WORKERS):
        near, far = router.host(0), router.host(1)
        for address, first_hop in zip(FAR, ["10.0.0.1", "fd00::1"]):
            assert "ttl=63" in ping(near, address)
            assert "ttl=64" in ping(near, first_hop, "-t", 1)
            trace = near.check("traceroute", "-n", "-q", 1, "-N", 1, "-w", 60, address)
            assert re.findall(r"^ *\d+ +(\S+)", trace, re.M) == [first_hop, address]
        router.wait_for(lambda: "unresolved" not in str(router.lookups(*FAR, "10.0.0.2")))
        by_linux = router.snmp("ForwDatagrams")
        for address in FAR:
            hosts.assert_transfer_works(near.prefix, far.prefix, address, 1 << 19)
        assert router.snmp("ForwDatagrams") == by_linux

        router.ip("route add unreachable 10.8.0.0/16", "route add blackhole 10.9.0.0/16")
        router.expect({"10.9.0.1": "10.9.0.0/16 blackhole"})
        run(near.prefix, "ping", "-c", 1, "-W", 0.01, "10.9.0.1")
        error_from(near, "10.7.0.1", "Net Unreachable")
        error_from(near, "10.8.0.1", "Host Unreachable")
        error_from(near, "fd00:7::1", "No route")
        assert "10.0.1.1" in ping(near, FAR[0], "-R")

        router.ip("link set spw1 mtu 1400")
        router.wait_for(lambda: "1400" in router.console.check("port", 1))
        far.ip("link set tap1 mtu 1400")
        ping(near, FAR[0], "-s", 1472, "-M", "dont")
        for address in FAR:
            error_from(near, address, r"mtu\W+1400", "-s", 1400, "-M", "do")

        # Linux sees none of this traffic, and must still find out that the host has moved.
        router.set(ipv4__neigh__spw1__delay_first_probe_time=0,
                   ipv4__neigh__spw1__retrans_time_ms=20)
        far.ip("address add 10.0.1.3/24 dev tap1")
        router.ip("neighbour add 10.0.1.3 dev spw1 lladdr 02:00:00:00:00:99 nud stale")
        router.wait_for(lambda: router.lookups("10.0.1.3")[0].endswith(":99"))
        ping(near, "10.0.1.3")

        router.ip("link set spw0 address 02:00:00:00:00:aa")
        router.wait_for(lambda: "02:00:00:00:00:aa" in router.console.check("port", 0))
        near.ip("neighbour flush all")
        ping(near, FAR[0])
        router.console.check("port", 0, "--link", "down")
        router.wait_for(lambda: "NO-CARRIER" in router.check("ip", "link", "show", "spw0"))
    assert router.outcome.drops(0)["blackhole"] == 1


FLOWS = """
import socket, sys
for port in range(2000, 2400):
    with socket.socket(type=socket.SOCK_DGRAM) as flow:
        flow.bind(("", port))
        for _ in range(2):
            flow.sendto(b"", ("10.5.0.1", 9))
"""
COLLECT = """
import collections, socket
link, ways = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3)), {}
link.setsockopt(socket.SOL_SOCKET, 33, 1 << 22)  # SO_RCVBUFFORCE
print(flush=True)
while sum(map(len, ways.values())) < 800:
    if (frame := link.recv(99))[30:34] == bytes([10, 5, 0, 1]):
        ways.setdefault(frame[34:36], []).append(frame[5])
print(*(first if first == second else "split" for first, second in ways.values()))
"""
FLOOD = """
import select, socket, sys
flood = socket.socket(type=socket.SOCK_DGRAM)
while not select.select([0], [], [], 0.001)[0]:
    for _ in range(20):
        flood.sendto(b"", ("10.7.0.1", 9))
        flood.sendto(b"", ("10.0.0.1", 9))
"""
KNOCK = """
import socket
for _ in range(10):
    with socket.socket() as bgp:
        bgp.setsockopt(socket.IPPROTO_TCP, socket.TCP_SYNCNT, 6)
        print(bgp.connect_ex(("10.0.0.1", 179)))
"""


def test_flows_are_spread_and_a_flood_starves_nothing(router):
    with between_cards(router, "--kernel-rate", 100, "-P"):
        near, far = router.host(0), router.host(1)
        router.ip(*(f"neighbour add 10.0.1.{n} dev spw1 lladdr 02:00:00:00:00:0{n}" for n in "34"),
                  "route add 10.5.0.0/16 nexthop via 10.0.1.3 nexthop via 10.0.1.4 weight 3")
        router.wait_for(lambda: "weight 3" in router.lookups("10.5.0.1")[0])
        ping(near, "10.0.0.1")
        with far.python(COLLECT) as collector:
            collector.stdout.readline()
            near.check(sys.executable, "-Sc", FLOWS)
            ways = collector.communicate(timeout=TIMEOUT)[0].split()
        assert set(ways) == {"3", "4"} and 50 < ways.count("3") < 150

        with near.python(FLOOD):
            router.wait_for(lambda: min(router.console.port_stats()["drops"][name]
                                        for name in ("no_route", "local_limit")))
            near.ip("neighbour flush all")
            assert near.check(sys.executable, "-Sc", KNOCK).split() == ["111"] * 10  # refused

        def is_dropped(name):
            run(near.prefix, "ping", "-c", 1, "-W", 0.01, FAR[0])
            return router.console.port_stats()["drops"][name]

        near.ip("neighbour replace 10.0.0.1 dev tap0 lladdr 02:00:00:00:00:99")
        router.wait_for(lambda: is_dropped("other_host"))
        router.ip("link set spw0 down")
        router.wait_for(lambda: is_dropped("port_down"))
    assert not {"neighbour_limit", "routing_limit"} & set(router.outcome.drops(0))


def test_it_follows_each_kind_of_change(router):
    one, other = "via 10.0.0.7 port 0", "via 10.0.1.7 port 1"
    one6, other6 = "via fd00::7 port 0", "via fe80::7 port 1"
    net, net6 = "10.5.0.0/16", "fd05::/32"
    steps = [
        ([], {"10.0.1.9": "10.0.1.0/24 port 1", "10.0.1.1": "10.0.1.1/32 local",
              "10.0.1.255": "10.0.1.255/32 local", "fd00:1::9": "fd00:1::/64 port 1",
              "fd00::1": "fd00::1/128 local", "10.5.0.1": "no route"}),
        ([f"route add {net} via 10.0.0.7 metric 9", f"route add {net} via 10.0.1.7 metric 20",
          f"route add {net} via 10.0.1.8 table 7"], one),
        ([f"route del {net} metric 9"], other),
        ([f"route replace {net} via 10.0.0.7 metric 20 mtu 1300"], f"mtu 1300 {one}"),
        ([f"route replace prohibit {net} metric 20"], "unreachable"),
        ([f"route prepend {net} via 10.0.1.7 metric 20",
          f"route append {net} via 10.0.0.7 metric 20"], other),
        ([f"route del {net} via 10.0.1.7", f"route del prohibit {net}"], one),
        ([f"route add {net} via inet6 fe80::7 dev spw1"], other6),
        (["link set lo up", f"route replace {net} dev lo"], "by the kernel"),
        ([f"route replace {net} nexthop via 10.0.0.7 nexthop via 10.0.1.7 weight 2"],
         f"weight 1 {one}, weight 2 {other}"),
        # Linux says nothing of what the next four do to the route.
        (["address del 10.0.0.1/24 dev spw0"], other),
        (["address add 10.0.0.1/24 dev spw0"], f"weight 1 {one}, weight 2 {other}"),
        (["link set spw1 down"], one),
        (["link set spw1 up"], f"weight 1 {one}, weight 2 {other}"),
        (["nexthop add id 1 via 10.0.1.7 dev spw1", f"route replace {net} nhid 1"], other),
        (["nexthop replace id 1 via 10.0.0.7 dev spw0"], one),
        (["nexthop del id 1"], {"10.5.0.1": "no route"}),
        ([f"route add {net6} via fd00::7"], {"fd05::1": f"{net6} {one6}"}),
        ([f"route append {net6} via fe80::7 dev spw1"],
         {"fd05::1": f"{net6} weight 1 {one6}, weight 1 {other6}"}),
        ([f"route del {net6} via fd00::7"], {"fd05::1": f"{net6} {other6}"}),
        ([f"route del {net6}"], {"fd05::1": "no route"}),
    ]
    with on_idle_ports(router):
        for commands, answer in steps:
            router.ip(*commands)
            router.expect(answer if isinstance(answer, dict) else {"10.5.0.1": f"{net} {answer}"})
        router.ip("neighbour add 10.0.1.9 dev spw1 lladdr 02:00:00:00:00:09")
        router.wait_for(lambda: router.lookups("10.0.1.9")[0].endswith("to 02:00:00:00:00:09"))
        router.ip("neighbour del 10.0.1.9 dev spw1")
        router.wait_for(lambda: router.lookups("10.0.1.9")[0].endswith("unresolved"))
        router.console.check("port", 0, "--mtu", 2000)
        router.wait_for(lambda: "mtu 2000" in router.check("ip", "link", "show", "spw0"))


def test_after_an_overrun_it_agrees_with_linux(router):
    chance = random.Random(1)
    prefixes = list({f"20.{chance.randrange(64)}.{chance.randrange(256) & -size}.0/{length}": 0
                     for _ in range(2000) for length, size in [chance.choice([(24, 1), (21, 8)])]})
    addresses = [prefix.split("/")[0] for prefix in chance.sample(prefixes, 60)]

    def adding(some):
        return [f"route add {p} via 10.0.{chance.randrange(2)}.{chance.randrange(2, 99)}"
                for p in some]

    with on_idle_ports(router, "--netlink-buffer", 16):
        router.ip("route add default via 10.0.0.2", *adding(prefixes[:1000]))
        router.wait_for_routes(1007)
        overruns = router.metric("netlink_overruns")
        os.kill(router.outcome.process.pid, signal.SIGSTOP)
        try:
            router.ip(*adding(prefixes[1000:]), *(f"route del {p}" for p in prefixes[:500]))
        finally:
            os.kill(router.outcome.process.pid, signal.SIGCONT)
        answers = router.check("ip", "-json", "-batch", "-", input="".join(
            f"route get fibmatch {address}\n" for address in addresses))
        router.expect({
            address: f"{way['dst'].replace('default', '0.0.0.0/0')} via {way['gateway']} "
                     f"port {way['dev'][-1]}"
            for address, (way,) in zip(addresses, map(json.loads, answers.splitlines()))})
        router.wait_for_routes(len(prefixes) - 500 + 7)
        assert router.metric("netlink_overruns") > overruns


# The first removal starts a reading. The others come before that has got to their routes.
REMOVALS = """
import subprocess, sys, time
with subprocess.Popen(["ip", "-batch", "-"], stdin=subprocess.PIPE, text=True) as ip:
    for line in sys.argv[1:]:
        print(line, file=ip.stdin, flush=True)
        time.sleep(0.01)
"""


def test_news_that_a_reading_has_overtaken_removes_no_other_route(router):
    kinds = [("fd05:N::/32", "fd05:N::1", "fd00::7", "fd00:1::7"),
             ("99.N.0.0/16", "99.N.0.1", "10.0.0.7", "10.0.1.7")]
    pairs = [[word.replace("N", str(n)) for word in kind] for n in range(1, 7) for kind in kinds]
    with on_idle_ports(router):
        router.ip(*(f"route add 20.{n >> 8}.{n & 255}.0/24 dev spw0" for n in range(30_000)),
                  *(f"route append {prefix} via {way}" for prefix, _, *ways in pairs
                    for way in ways))
        router.wait_for_routes(30_000 + 6 + 6)
        for turn in range(3):
            some, last = pairs[turn::3], f"98.0.0.0/8 via 10.0.0.{turn + 2}"
            router.check(sys.executable, "-Sc", REMOVALS,
                         *(f"route del {prefix} via {gone}" for prefix, _, gone, _ in some),
                         f"route replace {last}")
            router.expect({"98.0.0.1": f"{last} port 0"}
                          | {host: f"{prefix} via {kept} port 1" for prefix, host, _, kept in some})


def test_next_hops_that_linux_does_not_spell_out_are_named(router):
    router.set(ipv4__nexthop_compat_mode=0)
    with on_idle_ports(router):
        router.ip("nexthop add id 1 via 10.0.1.7 dev spw1", "route add 10.5.0.0/16 nhid 1")
        router.expect({"10.5.0.1": "10.5.0.0/16 by the kernel"})
    assert "sysctl net.ipv4.nexthop_compat_mode=1" in router.outcome.stderr


SPEAKER = """
router id 10.0.1.2; protocol device {{}}
protocol static feed {{ ipv4; {routes} }}
protocol bgp {{ local 10.0.1.2 as 65002; neighbor 10.0.1.1 as 65001; connect delay time 0;
               connect retry time 1; ipv4 {{ import none; export all; }}; }}
"""
LISTENER = """
router id 10.0.1.1; protocol device {}
protocol kernel { ipv4 { export all; }; }
protocol bgp { local 10.0.1.1 as 65001; neighbor 10.0.1.2 as 65002; passive;
               ipv4 { import all; export none; }; }
"""
# It waits for each answer, so that a slow host fills no queue, and any loss is the router's.
ECHOES = """
import select, socket
echo, count = socket.socket(socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP), 0
echo.settimeout(60)
while not select.select([0], [], [], 0.001)[0]:
    echo.sendto(bytes([8] + 7 * [0]), ("10.6.0.1", 0))
    echo.recv(99)
    count += 1
print(count)
"""


@pytest.mark.skipif(not BIRD, reason="needs bird2")
def test_bird_feeds_and_withdraws_routes_under_traffic(router, folder):
    count = 5000 if is_sanitized() and not EXHAUSTIVE else 100_000
    routes = "\n".join(f"route {20 + (n >> 16)}.{n >> 8 & 255}.{n & 255}.0/24 blackhole;"
                       for n in range(count))

    def bird(host, name, config):
        (folder / name).write_text(config)
        return host.running(BIRD, "-f", "-c", folder / name, "-s", f"/proc/self/cwd/{name}.ctl")

    with between_cards(router), contextlib.chdir(folder):
        near, far = router.host(0), router.host(1)
        far.ip("address add 10.6.0.1/32 dev tap1", "address add 20.0.9.1/32 dev tap1")
        near.set(ipv4__ping_group_range="0 0")
        router.ip("route add 10.6.0.0/16 via 10.0.1.2")
        ping(near, "10.6.0.1")
        router.wait_for(lambda: "unresolved" not in str(router.lookups("10.6.0.1", "10.0.0.2")))
        before, by_linux = router.metric("ipv4_routes"), router.snmp("ForwDatagrams")
        with near.python(ECHOES) as echoes, bird(router, "listener", LISTENER):
            with bird(far, "speaker", SPEAKER.format(routes=routes)) as speaker:
                router.wait_for_routes(before + count)
                assert "ttl=63" in ping(near, "20.0.9.1")
                (folder / "speaker").write_text(SPEAKER.format(routes=""))
                speaker.send_signal(signal.SIGHUP)
                router.wait_for_routes(before)
            assert int(echoes.communicate("\n", TIMEOUT)[0]) > 0
        assert router.snmp("ForwDatagrams") == by_linux
