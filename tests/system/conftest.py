"""Fixtures for the tests of whole programs."""

import signal

import pytest

from fixtures import folder, hugepages, no_hugepages  # noqa: F401

pytest.register_assert_rewrite("programs", "accounts", "captures", "hosts")

# Under nohup, the programs that tests hang up on would inherit their deafness to it.
signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_itemcollected(item):
    """Any app takes hugepages that are free, so a test that reserves some must run alone."""
    if "hugepages" in item.fixturenames:
        item.add_marker("alone")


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
