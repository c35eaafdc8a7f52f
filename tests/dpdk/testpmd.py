"""Running DPDK programs on the driver under spinwire-sim, and typing to Debian's dpdk-testpmd."""

import contextlib
import json
import os
import re
import select
import subprocess

from programs import CPUS, PCI, ROOT, SIM, TIMEOUT, wait_until, words

DPDK_BUILD = ROOT / "build-dpdk"
DRIVER = DPDK_BUILD / "librte_net_spinwire.so"
# It is written letter by letter, so other threads' messages may come in between.
PROMPT = re.compile(r"(?:\n?.+\n){0,3}".join("testpmd> "))


def eal_options(cards=2, keys="", driver=DRIVER, memory=("--no-huge", "-m", 256, "--no-shconf")):
    """Two lcores, and a port on each of the first cards."""
    vdevs = [f"--vdev=net_spinwire{i},pci={PCI[i]}{keys}" for i in range(cards)]
    return words("--lcores", f"0@{CPUS[0]},1@{CPUS[-1]}", list(memory), "--no-pci",
                 "--no-telemetry", ["-d", driver] if driver else [], vdevs)


def environment(folder, options=""):
    """DPDK's own files, and our socket, go into the test's folder."""
    return os.environ | {"RUNTIME_DIRECTORY": str(folder), "SPINWIRE_OPTIONS": options,
                         "SPINWIRE_RUN_DIR": str(folder / "run")}


class Console:
    """A running testpmd. Calling it types commands, and returns what they print."""

    def __init__(self, process):
        self.process, self.output, self.report = process, "", None

    def read(self):
        assert select.select([self.process.stdout], [], [], TIMEOUT)[0], self.output[-3000:]
        text = os.read(self.process.stdout.fileno(), 1 << 16).decode(errors="replace")
        self.output += text
        return text

    def wait_for(self, text, start=0):
        """For plain text, or a compiled pattern."""
        pattern = re.compile(re.escape(text)) if isinstance(text, str) else text
        while not pattern.search(self.output, start):
            assert self.read(), self.output[-3000:]

    def __call__(self, *commands):
        first = len(self.output)
        for command in commands:
            start = len(self.output)
            self.process.stdin.write(f"{command}\n".encode())
            self.wait_for(PROMPT, start)
            assert not re.search("Bad arguments|Command not found", self.output[start:]), command
        return self.output[first:]

    def xstats(self, port):
        shown = self(f"show port xstats {port}")
        return {name: int(value) for name, value in re.findall(r"^(\w+): (\d+)", shown, re.M)}

    def wait_for_count(self, port, name, count):
        wait_until(lambda: self.xstats(port)[name] >= count)

    def free_mbufs(self):
        """How many are in testpmd's pool and its caches, and how many it has in all."""
        shown = self("dump_mempool")
        return tuple(sum(map(int, re.findall(rf"^\s*(?:{names})=(\d+)", shown, re.M)))
                     for names in ("total_cache_count|common_pool_count", "size"))


@contextlib.contextmanager
def console(folder, sim_options, own=(), eal=None, options="", prefix=()):
    """Starts testpmd with its ports, and insists on a clean end. `own` are testpmd's options."""
    report = folder / "report.json"
    command = words(list(prefix), SIM, "--report", report, sim_options, "--", "stdbuf", "-o0",
                    "dpdk-testpmd",
                    eal_options() if eal is None else eal, "--", "-i", "--no-flush-rx",
                    "--no-mlockall", "--total-num-mbufs=16384", list(own))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
                          stderr=subprocess.STDOUT, env=environment(folder, options)) as process:
        testpmd = Console(process)
        try:
            testpmd.wait_for(PROMPT)
            yield testpmd
            process.stdin.write(b"quit\n")
            while testpmd.read():
                pass
            assert process.wait(TIMEOUT) == 0, testpmd.output[-3000:]
        finally:
            process.terminate()
    testpmd.report = json.loads(report.read_text())
    assert testpmd.report["violations"] == []
    assert all(nic["objects_leaked"] == 0 for nic in testpmd.report["nics"])
