"""Network namespaces of the test's own, joined only by the simulator's TAP wires."""

import itertools
import os
import socket
import subprocess
import sys

import pytest

from programs import TIMEOUT, check, run, words

NUMBERS = itertools.count()
RECEIVE = """
import hashlib, socket, sys
with socket.create_server(("", 5001), family=int(sys.argv[1])) as server:
    server.settimeout(120)
    print("listening", flush=True)
    print(hashlib.file_digest(server.accept()[0].makefile("rb"), "sha256").hexdigest())
"""
SEND = """
import hashlib, random, socket, sys
data = random.Random(1).randbytes(int(sys.argv[2]))
with socket.create_connection((sys.argv[1], 5001), 120) as connection:
    connection.sendall(data)
print(hashlib.sha256(data).hexdigest())
"""


def inside(namespace):
    return ["ip", "netns", "exec", namespace]


class Network:
    """The simulator runs under `prefix` and makes tap0, tap1, ...; each then gets a host."""

    def __enter__(self):
        self.namespaces, self.number = [], next(NUMBERS)
        if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
            pytest.skip("TAP wires need /dev/net/tun")
        self.middle = self.add("middle")
        self.prefix = inside(self.middle)
        return self

    def __exit__(self, *_):
        for namespace in self.namespaces:
            run("ip", "netns", "delete", namespace)

    def add(self, name):
        namespace = f"spinwire-{os.getpid()}-{self.number}-{name}"
        if run("ip", "netns", "add", namespace).returncode:
            pytest.skip("making network namespaces needs root")
        self.namespaces.append(namespace)
        # A silent interface: no router solicitations to confuse a count.
        run(inside(namespace), "sh", "-c", "echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6")
        return namespace

    def host(self, number, mtu=1500):
        """Moves tapN to a new host with the address 192.0.2.N+1, and returns its prefix."""
        namespace, tap = self.add(f"host{number}"), f"tap{number}"
        check("ip", "-n", self.middle, "link", "set", tap, "netns", namespace)
        check("ip", "-n", namespace, "address", "add", f"{address(number)}/24", "dev", tap)
        check("ip", "-n", namespace, "link", "set", tap, "mtu", mtu, "up")
        return inside(namespace)


def address(number):
    return f"192.0.2.{number + 1}"


def ping(host, number, *options):
    check(host, "ping", "-c", 3, "-i", 0.02, "-w", 60, *options, address(number))


def assert_transfer_works(sender, receiver, number, size=8 << 20):
    """The receiver is known by its number, or by an address."""
    to = number if isinstance(number, str) else address(number)
    family = socket.AF_INET6 if ":" in to else socket.AF_INET
    command = words(receiver, sys.executable, "-c", RECEIVE, int(family))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout.readline() == "listening\n"
            sent = check(sender, sys.executable, "-c", SEND, to, size)
            assert server.communicate(timeout=TIMEOUT)[0] == sent
        finally:
            server.kill()
