"""The tests of the DPDK driver. tools/test --dpdk builds it, and runs them."""

import subprocess

import pytest

from fixtures import folder, hugepages  # noqa: F401

pytest.register_assert_rewrite("programs", "captures", "testpmd")


@pytest.fixture
def huge_folder(folder, hugepages):  # noqa: F811
    huge = folder / "huge"
    huge.mkdir()
    subprocess.check_call(["mount", "-t", "hugetlbfs", "-o", "pagesize=2M", "none", huge])
    yield huge
    subprocess.check_call(["umount", "--lazy", huge])
