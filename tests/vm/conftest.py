"""Fixtures for the tests in a guest, which also use tests/system/support."""

import shutil

import pytest

pytest.register_assert_rewrite("guest", "testpmd", "programs", "captures", "hosts",
                               "rte_flow_cases")


@pytest.fixture
def folder(tmp_path):
    """A directory that is emptied afterwards, as captures are large."""
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.fixture
def network():
    from hosts import Network

    with Network() as made:
        yield made
