"""Fixtures for the tests of whole programs."""

import os
import shutil
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("programs", "accounts", "captures", "hosts")

# Under nohup, the programs that tests hang up on would inherit their deafness to it.
signal.signal(signal.SIGHUP, signal.SIG_DFL)

HUGEPAGES = Path("/sys/kernel/mm/hugepages/hugepages-2048kB")


def pytest_itemcollected(item):
    """Any app takes hugepages that are free, so a test that reserves some must run alone."""
    if "hugepages" in item.fixturenames:
        item.add_marker("alone")


@pytest.fixture
def folder(tmp_path):
    """A directory that is emptied afterwards, as captures are large."""
    yield tmp_path
    shutil.rmtree(tmp_path)


def free_hugepages():
    return int((HUGEPAGES / "free_hugepages").read_text()) if HUGEPAGES.exists() else 0


@pytest.fixture
def hugepages():
    """Reserves 32 more, gives a function that counts the free ones, and puts the count back."""
    count = HUGEPAGES / "nr_hugepages"
    if not os.access(count, os.W_OK):
        pytest.skip("reserving hugepages needs root")
    before = int(count.read_text())
    try:
        count.write_text(str(before + 32))
        if free_hugepages() < 32:
            pytest.skip("the kernel has no memory for 32 hugepages")
        yield free_hugepages
    finally:
        count.write_text(str(before))


@pytest.fixture
def no_hugepages():
    if any(int(path.read_text()) for path in HUGEPAGES.parent.glob("*/free_hugepages")):
        pytest.skip("this host has free hugepages of its own")


@pytest.fixture
def network():
    from hosts import Network

    with Network() as made:
        yield made


def pytest_collection_modifyitems(items):
    from programs import EMULATED, EXHAUSTIVE, is_sanitized  # once its asserts are rewritten

    skip = pytest.mark.skip(reason="a sanitizer takes only the oldest and the newest kind of card")
    for item in [] if EMULATED or EXHAUSTIVE or not is_sanitized() else items:
        if hasattr(item, "callspec") and item.callspec.params.get("card") in ("cx5", "vf"):
            item.add_marker(skip)
