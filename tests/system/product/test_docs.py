"""The manual's commands, run as written. test_doctor.py and test_bind.py run those of cards.md."""

import json
import os
import re

import pytest

import tutorial
from captures import read_pcap
from programs import BUILD, ROOT, check

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*/*.md"))]
default_build = pytest.mark.skipif(BUILD != ROOT / "build", reason="it is for the default build")


def blocks(page):
    return re.findall(r"^```\w*\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def run_as_written(script, folder):
    environment = os.environ | {
        "PATH": f"{BUILD}:{os.environ['PATH']}",
        "CPATH": str(ROOT / "core/include"),
        "LD_LIBRARY_PATH": str(BUILD),
        "PKG_CONFIG_PATH": str(BUILD / "meson-uninstalled"),
        "SPINWIRE_RUN_DIR": str(folder / "run"),
    }
    return check("sh", "-ec", script, cwd=folder, env=environment)


@default_build
def test_the_readmes_first_command_forwards():
    assert blocks("README.md")[0].startswith("tools/run ")
    assert "Final statistics" in check(ROOT / "tools/run")


@default_build
def test_the_readmes_forwarder_builds_and_forwards(folder):
    source, commands = blocks("README.md")[1:3]
    (folder / "forward.c").write_text(source)
    run_as_written(commands, folder)
    assert (folder / "sent.pcap").stat().st_size > 1000


@default_build
@pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="it uses CPUs 0 and 1")
def test_the_tutorial_prints_what_it_shows(folder):
    assert tutorial.missing(run_as_written("exec 2>&1\n" + tutorial.script(), folder)) == []


def test_the_guide_to_drivers_quotes_the_null_port():
    source, quotes = (ROOT / "drivers/null/null.c").read_text(), blocks("docs/internals/drivers.md")
    assert quotes and [quote for quote in quotes if quote not in source] == []


def test_the_page_on_testing_quotes_the_examples_test():
    source = (ROOT / "apps/examples/flood/test_flood.c").read_text()
    assert [quote for quote in blocks("docs/learning/testing.md")[:2] if quote not in source] == []


def test_the_page_on_testing_an_app(folder):
    captures, faults = blocks("docs/learning/testing.md")[3:]
    assert run_as_written(captures, folder).endswith("100 packets\n")
    first, second = (read_pcap(folder / f"{name}.pcap") for name in ("first", "second"))
    assert [frame[12:] for frame in first] == [frame[12:] for frame in second]
    assert json.loads((folder / "stats.json").read_text())["buffers_leaked"] == 0
    run_as_written(faults, folder)
    assert json.loads((folder / "report.json").read_text())["violations"] == []


def test_the_manual_names_every_page_and_header_and_no_unknown_function():
    headers = list(ROOT.glob("core/include/spinwire/*.h"))
    declared = set(re.findall(r"\bspw_\w+", "".join(header.read_text() for header in headers)))
    named = set(re.findall(r"\b(spw_\w+)\(", "".join(page.read_text() for page in PAGES)))
    assert named - declared == set()
    assert [page.name for page in PAGES[1:] if f"/{page.name})" not in PAGES[0].read_text()] == []
    reference = (ROOT / "docs/reference/api.md").read_text()
    assert [header.name for header in headers if f"/{header.name}" not in reference] == []
