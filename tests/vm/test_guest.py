"""The guest itself: its shell, its files, and the cards as PCI devices."""

import random

import pytest

from guest import Guest


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    with Guest(tmp_path_factory.mktemp("guest"), "card=cx5", "card=vf") as booted:
        yield booted
    assert booted.report["violations"] == []


def test_a_script_gives_its_output_and_status(guest):
    job = guest.run("echo out; echo error >&2; exit 3")
    assert (job.status, job.output) == (3, "out\nerror\n")


def test_a_wait_is_bounded(guest):
    with pytest.raises(TimeoutError):
        guest.run("sleep 1000", timeout=0.2)


def test_files_go_in_and_out(guest):
    data = random.Random(1).randbytes(1 << 20)
    guest.write("/tmp/data", data)
    assert guest.read("/tmp/data") == data


def test_linux_sees_the_cards_and_no_other_network_device(guest):
    found = guest.check("grep -l ^0x02 /sys/bus/pci/devices/*/class").split()
    assert [path.split("/")[-2] for path in found] == guest.pci
    for pci, device in zip(guest.pci, ["0x1017", "0x101e"]):
        facts = guest.check(f"cd /sys/bus/pci/devices/{pci}; cat vendor device reset_method")
        assert facts.split()[:3] == ["0x15b3", device, "flr"]
