"""Running the built programs. SPINWIRE_BUILD names the build directory (default: build)."""

import contextlib
import dataclasses
import json
import os
import platform
import re
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / os.environ.get("SPINWIRE_BUILD", "build")
SIM, L2FWD = BUILD / "spinwire-sim", BUILD / "spinwire-l2fwd"
HELPERS = BUILD / "tests" / "system"

PCI = [f"0000:7f:00.{function}" for function in range(4)]
CARDS = ["cx6dx", "cx5", "cx4lx", "vf"]
CPUS = sorted(os.sched_getaffinity(0))
ONE_WORKER = ["-l", CPUS[-1]]
TWO_WORKERS = ["--lcores", f"0@{CPUS[-1]},1@{CPUS[0]}"]
TIMEOUT = int(os.environ.get("SPINWIRE_TIMEOUT", 180))

EXHAUSTIVE = bool(os.environ.get("SPINWIRE_EXHAUSTIVE"))
EMULATED = bool(os.environ.get("SPINWIRE_EMULATED"))
X86 = platform.machine() == "x86_64" and not EMULATED
AVX2 = X86 and " avx2 " in Path("/proc/cpuinfo").read_text()
needs_x86 = pytest.mark.skipif(not X86, reason="--trap-mmio needs x86-64")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
MMIO_MODES = [
    pytest.param([], id="fast"),
    pytest.param(["--trap-mmio"], id="trap", marks=needs_x86),
]


def sanitizer():
    """Returns "address", "thread" or None."""
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    value = next(option["value"] for option in options if option["name"] == "b_sanitize")
    return next((name for name in ("address", "thread") if name in value), None)


def is_sanitized():
    return sanitizer() is not None


def is_left_out(driver):
    return f"-DHAVE_{driver.upper()}=0" in (BUILD / "compile_commands.json").read_text()


def needs_driver(driver):
    return pytest.mark.skipif(is_left_out(driver),
                              reason=f"net_{driver} was left out of this build")


def words(*parts):
    """Flattens lists into one command line."""
    return [str(word) for part in parts for word in (part if isinstance(part, list) else [part])]


def run(*command, **options):
    return subprocess.run(
        words(*command), capture_output=True, text=True, timeout=TIMEOUT, **options
    )


def check(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    return done.stdout


def nics(*keys):
    """--nic options for PCI[0], PCI[1] and so on."""
    return [word for pci, key in zip(PCI, keys) for word in ("--nic", f"{pci},{key}".rstrip(","))]


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


@dataclasses.dataclass
class Outcome:
    """The app's --stats-json and the simulator's report, filled in when the run ends."""

    folder: Path
    process: subprocess.Popen
    stats: dict = None
    report: dict = None

    @property
    def stdout(self):
        return (self.folder / "stdout").read_text()

    @property
    def stderr(self):
        return (self.folder / "stderr").read_text()

    def drops(self, port):
        return {name: count for name, count in self.stats["ports"][port]["drops"].items() if count}

    def wait_for_output(self, text):
        wait_until(lambda: text in self.stdout or self.process.poll() is not None)
        assert text in self.stdout, self.stderr

    def wait_for(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None)
        assert condition(), self.stderr

    def has_come_back(self, deaths):
        """A death that comes just before the end of a recovery is a try that failed."""
        news = re.findall("is being recovered:|is not back yet|has been recovered,", self.stderr)
        return len(news) - news.count("has been recovered,") >= deaths and news[-1][0] == "h"

    def wait_for_message(self, text):
        self.wait_for(lambda: text in self.stderr)


def environment_of(sim):
    if not re.search(r"fault=(cmd-hang|fw-stall|fw-fatal|reset|aer)@", " ".join(sim)):
        return None
    suppressions = ROOT / "tests/system/support/dead_cards.supp"
    return os.environ | {"LSAN_OPTIONS": f"suppressions={suppressions}:print_suppressions=0"}


@contextlib.contextmanager
def started(folder, sim_options, app, runtime=(), own=(), prefix=(), ends_itself=False,
            status=0, sound=True):
    """Runs an app, under the simulator if that has options, and insists on a clean end.

    Only with `sound` false may the model have seen violations.
    """
    stats, report = folder / "stats.json", folder / "report.json"
    sim = words(SIM, "--report", report, sim_options, "--") if sim_options else []
    command = words(list(prefix), sim, app, "--stats-json", stats, list(runtime), "--", list(own))
    with open(folder / "stdout", "w") as stdout, open(folder / "stderr", "w") as stderr:
        process = subprocess.Popen(command, stdout=stdout, stderr=stderr, env=environment_of(sim))
        outcome = Outcome(folder, process)
    try:
        yield outcome
        if ends_itself:
            outcome.process.wait(TIMEOUT)
    finally:
        outcome.process.terminate()
        outcome.process.wait(TIMEOUT)
    assert outcome.process.returncode == status, outcome.stderr
    outcome.stats = json.loads(stats.read_text())
    assert outcome.stats["buffers_leaked"] == 0
    if sim_options:
        outcome.report = json.loads(report.read_text())
        assert not sound or outcome.report["violations"] == []
        assert all(nic["objects_leaked"] == 0 for nic in outcome.report["nics"])


def finished(folder, sim_options, app, runtime=(), own=(), prefix=()):
    with started(folder, sim_options, app, runtime, own, prefix, ends_itself=True) as outcome:
        pass
    return outcome


def drained(folder, sim_options, app=L2FWD, runtime=ONE_WORKER, own=("-P",), prefix=()):
    """Runs until the simulator's sources are spent."""
    return finished(folder, ["--until-drained", *sim_options], app, runtime, own, prefix)


def assert_one_message(done, *expected):
    """A failure is a non-zero status and one line, with a cause and then a remedy."""
    lines = [line for line in done.stderr.splitlines() if "transparent huge pages" not in line]
    assert done.returncode == 1 and len(lines) == 1, done.stderr
    assert ";" in lines[0] or ". " in lines[0], lines[0]
    for text in expected:
        assert text in lines[0]


def planting(mistake):
    """The command of an l2fwd into whose driver helpers/mistakes.c plants a mistake."""
    script = f'LD_PRELOAD="$LD_PRELOAD {HELPERS}/libmistakes.so" MISTAKE={mistake} exec "$@"'
    return ["sh", "-c", script, "sh", L2FWD, "--no-huge"]
