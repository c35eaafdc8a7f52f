"""DPDK's l3fwd example, built unmodified from Debian's source, routes over the driver."""

import json
import shutil
import sys

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

from captures import assert_same_frames, read_pcap, write_pcap
from programs import ROOT, SIM, check, nics
from testpmd import DPDK_BUILD, eal_options, environment

sys.path.append(str(ROOT / "tools/dpdk"))
OWN = ["02:00:00:00:77:00", "02:00:00:00:77:01"]
NEXT_HOPS = ["02:00:00:00:88:00", "02:00:00:00:88:01"]
ROUTES = {"ipv4": "R198.19.0.0/16 1\nR198.19.7.0/24 0\n",
          "ipv6": "R2001:2:0:0:0:0:0:0/48 1\nR2001:2:0:7:0:0:0:0/64 0\n"}


@pytest.fixture(scope="module")
def l3fwd():
    from debian_source import unpack_installed

    source = DPDK_BUILD / f"examples-{check('pkg-config', '--modversion', 'libdpdk').strip()}"
    program = source / "examples/l3fwd/build/l3fwd-shared"
    if not program.exists():
        shutil.rmtree(source, ignore_errors=True)
        if not unpack_installed(source, ["*/examples/l3fwd/*", "*/examples/common/*"]):
            pytest.skip("the mirror has no source package of the installed DPDK")
        check("make", "-C", source / "examples/l3fwd")
    return program


def packet(number, hops=0):
    subnet = number % 5 + 5
    network = (IPv6(src=f"2001:2:1::{number:x}", dst=f"2001:2:0:{subnet}::1") if not number % 3 else
               IP(src=f"198.18.0.{number}", dst=f"198.19.{subnet}.1", ttl=64 - hops))
    return network / UDP(sport=number, dport=9) / (bytes(range(256)) * 6)[:20 + 7 * number]


def test_the_longest_prefix_chooses_the_port(l3fwd, folder):
    """l3fwd lowers IPv4's TTL, and leaves IPv6's hop limit alone."""
    numbers = range(200)
    capture = write_pcap(folder / "in.pcap", [bytes(Ether(src=NEXT_HOPS[0], dst=OWN[0]) / packet(n))
                                              for n in numbers])
    for version, routes in ROUTES.items():
        (folder / version).write_text(routes)
    cards = nics(f"mac={OWN[0]},in={capture},out={folder}/0.pcap",
                 f"mac={OWN[1]},out={folder}/1.pcap")
    check(SIM, "--report", folder / "report.json", "--until-drained", cards, "--", l3fwd,
          eal_options(), "--", "-p", 3, "--config", "(0,0,0),(0,1,1),(1,0,1)",
          [f"--rule_{version}={folder / version}" for version in ROUTES],
          [f"--eth-dest={port},{address}" for port, address in enumerate(NEXT_HOPS)],
          env=environment(folder))
    for port in (0, 1):
        expected = [bytes(Ether(src=OWN[port], dst=NEXT_HOPS[port]) / packet(n, hops=1))
                    for n in numbers if (n % 5 != 2) == port]
        assert_same_frames(sorted(read_pcap(folder / f"{port}.pcap")), sorted(expected))
    report = json.loads((folder / "report.json").read_text())
    assert report["violations"] == []
    assert [nic["objects_leaked"] for nic in report["nics"]] == [0, 0]
