"""Whatever stops an app from starting, it says why, and what to do, in one line."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from programs import (BUILD, CPUS, L2FWD, ONE_WORKER, PCI, SIM, assert_one_message, check, drained,
                      needs_root, nics, run, started)

NULL = ["--no-pci", "--vdev", "net_null0"]


def test_no_card():
    if list(Path("/sys/bus/pci/drivers/vfio-pci").glob("*:*")):
        pytest.skip("this host has devices on vfio-pci, which a test must not open")
    assert_one_message(run(L2FWD), "no ports", "vfio-pci", "spinwire-sim")


@pytest.mark.parametrize("arguments, expected", [
    (["-a", "ffff:ff:1f.7"], ["no PCI device ffff:ff:1f.7", "lspci", "spinwire-sim"]),
    (["-a", "eth0"], ["'eth0' is not a PCI address"]),
    (["-l", f"{CPUS[0]},1000-1001"], ["CPU 1000-1001", f"allowed CPUs are {CPUS[0]}"]),
    (["-l", "1-2-3"], ["-l '1-2-3'"]),
    (["-l", CPUS[0], "-c", 1], ["-l and -c"]),
    (["-l", CPUS[0], "--main-lcore", 999], ["--main-lcore 999"]),
    (["-p", 3], ["'-p' is not a runtime option", '"--"']),
    (["--", "-l", 1], ["'-l' is a runtime option", 'before "--"']),
    (["--", "-p", 0], ["-p '0'"]),
    (["--", "-p"], ["-p needs a value"]),
    (["--", "--queues", "many"], ["--queues 'many'"]),
    (["--no-huge", "--require-huge"], ["contradict"]),
    (NULL + ["--stats-json", "/nonexistent/stats.json"], ["/nonexistent/stats.json"]),
    (NULL + ["--", "-p", 10], ["-p 10 names a port past the last", "hex"]),
    (NULL + ["--", "--portmap", "(0,0)(0,0)"], ["two pairs"]),
    (NULL + ["--", "--portmap", "(0,"], ["--portmap '(0,'"]),
    (NULL + ["--", "--portmap", "(0,1)"], ["no port 1"]),
    (NULL + ["--vdev", "net_null0"], ["net_null0 is given twice"]),
    (NULL + ["-m", 1], ["-m allows 1"]),
    (["--no-pci", "--vdev", "net_bonding0"], ["net_bonding0", "net_null0"]),
    (["--no-pci", "--vdev", "net_null0,sise=64"], ["no key sise"]),
    (["--no-pci", "--vdev", "net_null0,size=x"], ["size='x'"]),
    (["--no-pci", "--vdev", "net_null0,owner=999"], ["owner=999"]),
])
def test_bad_arguments(arguments, expected):
    assert_one_message(run(L2FWD, arguments), *expected)


def test_required_hugepages(no_hugepages):
    assert_one_message(run(L2FWD, NULL, "--require-huge"), "too few hugepages", "nr_hugepages")


def test_a_card_given_twice():
    assert_one_message(run(SIM, nics(""), "--", L2FWD, "-a", PCI[0], "-a", "7f:00.0"), "twice")


def test_keys_that_we_lack_are_named(folder):
    runtime = ["-a", PCI[0] + ",dv_flow_en=1,rx_vec_en=0,tx_pp=500"]
    outcome = drained(folder, nics("gen=64,count=1"), runtime=runtime)
    assert "ignoring dv_flow_en, tx_pp," in outcome.stderr
    assert outcome.stats["ports"][0]["rx_path"] == "scalar+compressed-enhanced"


def test_a_second_opener_is_told_and_the_first_goes_on(folder):
    script = folder / "twice"
    script.write_text(f"""#!/bin/sh
        cd "{folder}"
        "{L2FWD}" "$@" >first & first=$!
        until grep -qs 'port 0' first; do kill -0 $first || exit; sleep 0.01; done
        "{L2FWD}" --no-huge 2>second; echo $? >>second
        kill $first; wait $first""")
    script.chmod(0o755)
    with started(folder, nics("gen=64"), script, ONE_WORKER, ["-P"], ends_itself=True) as outcome:
        pass
    message, status = (folder / "second").read_text().splitlines()
    assert f"{PCI[0]} is open in " in message and status == "1"
    assert outcome.stats["ports"][0]["rx_packets"] > 0


@pytest.fixture
def as_nobody():
    """A command prefix for an ordinary user, and copies of the programs that it can reach."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        for file in [SIM, L2FWD, BUILD / "libspinwire.so.0", BUILD / "libspinwire-sim.so"]:
            shutil.copy(file, name)
        yield ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env",
               f"PATH={name}:/usr/bin:/bin", "spinwire-sim"]


@needs_root
def test_an_ordinary_user_needs_only_enough_memlock(as_nobody):
    cards = ["--until-drained", *nics("gen=64,count=100"), "--", "spinwire-l2fwd", "--no-huge"]
    assert "Final statistics" in check(as_nobody, cards)
    assert_one_message(run(as_nobody, "--memlock", 65536, cards), "64 KiB", "ulimit -l",
                       "LimitMEMLOCK", "IPC_LOCK")


@pytest.mark.parametrize("app", ["spinwire-l2fwd", "spinwire-l3fwd", "spinwire-bridge"])
def test_help_and_version(app):
    text = check(BUILD / app, "--help")
    assert "--lcores" in text and "--queues" in text
    assert check(BUILD / app, "--version").startswith(app + " 0.")
