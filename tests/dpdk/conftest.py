"""The tests of the DPDK driver. tools/test --dpdk builds it, and runs them."""

import shutil

import pytest

pytest.register_assert_rewrite("programs", "captures", "testpmd")


@pytest.fixture
def folder(tmp_path):
    """A directory that is emptied afterwards, as captures are large."""
    yield tmp_path
    shutil.rmtree(tmp_path)
