"""Fixtures for the tests of whole programs."""

import collections
import random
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
    """Keeps CI within its time, by sharing out the work among the three builds."""
    from programs import EMULATED, EXHAUSTIVE, sanitizer  # once its asserts are rewritten

    build, cases = sanitizer(), collections.defaultdict(list)
    cards = {None: ["cx6dx", "vf"], "address": ["cx4lx"], "thread": ["cx5"]}[build]
    for item in [] if EMULATED or EXHAUSTIVE else items:
        if item.get_closest_marker("long") and item.callspec.params["card"] not in cards:
            item.add_marker(pytest.mark.skip(reason="another build takes this kind of card"))
        elif build:
            cases[item.path, item.originalname].append(item)
    for (_, name), of_one_test in cases.items():
        for item in random.Random(name).sample(of_one_test, len(of_one_test))[1:]:
            item.add_marker(pytest.mark.skip(reason="a sanitizer takes one case of each test"))
