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
    from programs import CARDS, EMULATED, EXHAUSTIVE, sanitizer  # once its asserts are rewritten

    build = sanitizer()
    share = {None: ["cx6dx", "vf"], "address": ["cx4lx"], "thread": ["cx5"]}[build]
    for item in [] if EMULATED or EXHAUSTIVE else items:
        card = item.callspec.params.get("card") if hasattr(item, "callspec") else None
        if item.get_closest_marker("long"):
            taken, why = share, "the three builds share out the kinds of card in a long test"
        else:
            taken = ["cx6dx", "cx4lx"] if build else CARDS
            why = "a sanitizer takes only the oldest and the newest kind of card"
        if card in CARDS and card not in taken:
            item.add_marker(pytest.mark.skip(reason=why))
