"""The fixtures that the tests of the DPDK driver share with those of whole programs."""

import os
import shutil
from pathlib import Path

import pytest

HUGEPAGES = Path("/sys/kernel/mm/hugepages/hugepages-2048kB")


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
