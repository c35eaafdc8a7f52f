"""The tests of the DPDK driver. tools/test --dpdk builds it, and runs them."""

import pytest

from fixtures import folder, hugepages  # noqa: F401

pytest.register_assert_rewrite("programs", "captures", "testpmd")
