"""Lookups against Linux's `ip route get`, on the prefixes of IPFire's location database."""

import ipaddress
import random
import re

import pytest

from hosts import inside
from programs import EXHAUSTIVE, HELPERS, ONE_WORKER, ROOT, check

NO_ROUTE = 0xFFFFFFFF


@pytest.fixture
def full_table(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/bench")
    import full_table

    if not full_table.DATABASE.exists():
        pytest.skip("libloc-database is not installed")
    return full_table


def probes(prefixes, chance):
    """Both ends of some prefixes, the addresses beside those, and one inside."""
    for prefix in chance.sample(prefixes, 20000 if EXHAUSTIVE else 600):
        network = ipaddress.ip_network(prefix)
        first, last = network[0], network[-1]
        around = (first - 1, first, first + chance.randrange(network.num_addresses), last, last + 1)
        yield from (str(one) for one in around if one.is_global and not one.is_multicast)


def linux_answers(network, version, routes, addresses):
    """A route's metric carries its value plus two, and the default route stands for none."""
    host = inside(network.add("router"))
    check(host, "sh", "-c", "echo 0 >/proc/sys/net/ipv6/conf/default/disable_ipv6")
    commands = [
        "link add out up type veth peer name other",
        "link set other up",
        "route add default dev out metric 1",
        *(f"route add {prefix} dev out metric {value + 2}" for prefix, value in routes),
        *(f"route get fibmatch {address}" for address in addresses),
    ]
    output = check(host, "ip", f"-{version}", "-batch", "-", input="\n".join(commands) + "\n")
    for prefix, metric in re.findall(r"^(\S+) dev out .*metric (\d+)", output, re.M):
        if prefix == "default":
            yield f"{NO_ROUTE} none"
        else:
            yield f"{int(metric) - 2} {ipaddress.ip_network(prefix).prefixlen} {int(metric) - 2}"


@pytest.mark.parametrize("version", [4, 6])
def test_lookups_agree_with_linux(network, full_table, version):
    chance = random.Random(version)
    prefixes = full_table.prefixes(1 if EXHAUSTIVE else 61)[version]
    routes = [(prefix, origin % 251) for prefix, origin in prefixes]
    chance.shuffle(routes)
    addresses = list(probes([prefix for prefix, _ in routes], chance))
    expected = list(linux_answers(network, version, routes, addresses))
    assert len(expected) == len(addresses) and f"{NO_ROUTE} none" in expected

    lines = "".join(f"{line}\n" for line in [*(f"{p} {v}" for p, v in routes), *addresses])
    for bits in (512, 64):
        options = [*ONE_WORKER, "--no-huge", f"--force-max-simd-bitwidth={bits}"]
        answers = check(HELPERS / "routes", options, input=lines).splitlines()
        assert dict(zip(addresses, answers)) == dict(zip(addresses, expected))
