"""A pytest plugin that skips what qemu-user cannot do."""

import pytest


def pytest_runtest_setup(item: pytest.Function) -> None:
    if "hugepages" in item.fixturenames:
        pytest.skip("qemu-user refuses MAP_HUGETLB without MAP_FIXED")
