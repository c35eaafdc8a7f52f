"""Debian's dpdk-testpmd on a simulated card, with DPDK's own mlx5 driver over Linux's mlx5_ib.

With `ours`, `booted` adds a last card under vfio-pci, on which the same testpmd uses our driver.

    with booted(folder, "card=cx6dx") as machine:
        with machine.testpmd("rxq_cqe_comp_en=0", "--rxq=2 --txq=2") as testpmd:
            testpmd.command("flow create 0 ingress pattern eth / end actions queue index 1 / end")
            assert testpmd.forward(frames) == frames
        assert testpmd.moved["delivered"] == len(frames)
"""

import contextlib
import re
import time

import initramfs
from cable import Cable
from guest import POLL_SECONDS, Guest
from hosts import Network
from programs import TIMEOUT
from rte_flow_cases import packets_in

PROMPT = "testpmd> "
DRIVERS = {"mlx5": 0, "spinwire": -1}  # and a card for each
# A TAP wire drops for a receiver that is slow, but never while its RQ has room.
RING, WINDOW = 1024, 384
COMMAND = (
    "_STDBUF_O=L /dpdk/ld-linux-x86-64.so.2 --library-path /dpdk --preload /dpdk/libstdbuf.so "
    "/dpdk/dpdk-testpmd -d /dpdk/librte_mempool_ring.so.* -l 0,1 --in-memory --no-telemetry "
    "--force-max-simd-bitwidth=128 {device} -- -i --no-flush-rx --total-num-mbufs=12000 "
    f"--port-topology=loop --rxd={RING} --txd={RING} --disable-link-check {{options}}"
)

# Each write to the shared directory waits for the host.
IN_BULK = "dd bs=1M 2>/dev/null"


def difference(after, before):
    """How far each count of a report has moved."""
    if isinstance(after, dict):
        return {key: difference(value, (before or {}).get(key)) for key, value in after.items()}
    return after - (before or 0) if type(after) is int else after


class Testpmd:
    """It sends each frame back unchanged. Once it has ended, `moved` is its part of the report."""

    __test__ = False

    def __init__(self, guest, cable, number, device, options):
        self.guest, self.cable, self.number = guest, cable, number
        self.script = COMMAND.format(device=device, options=options)
        self.job, self.moved, self.read = None, None, 0

    def __enter__(self):
        self.before = self.guest.report_so_far()
        self.job = self.guest.start(
            f"rm -f keys; mkfifo keys; set -o pipefail; {self.script} <>keys 2>&1 | {IN_BULK}")
        self.start_log = self.answer()
        assert "Configuring Port 0" in self.start_log, self.start_log + self.guest.last_words()
        return self

    def __exit__(self, failure, *_):
        if failure:
            print(self.job.output[-6000:])
        if self.job.status is None:
            self.guest.check("echo quit >keys")
        self.job.wait()
        report = self.guest.report_so_far()
        self.cable.take()
        self.moved = difference(*(each["nics"][self.number] for each in (report, self.before)))
        if not failure:
            assert self.job.status == 0, self.job.output[-4000:]
            assert report["violations"][len(self.before["violations"]):] == []

    def answer(self):
        self.guest.wait_until(
            lambda: PROMPT in self.job.output[self.read:] or self.job.status is not None,
            "testpmd's prompt")
        text, found, _ = self.job.output[self.read:].partition(PROMPT)
        assert found, text[-4000:] + self.guest.last_words()
        self.read += len(text + found)
        return text

    def command(self, *lines):
        """Types each line, and returns all that testpmd printed since its last prompt."""
        self.guest.write("/tmp/keys", "".join(f"{line}\n" for line in lines).encode())
        text = "".join(self.answer() for _ in lines)
        assert not re.search("Bad arguments|Command not found|Ambiguous command", text), text
        return text

    def collect(self, count):
        """Waits for so many frames from the card."""
        frames, deadline = [], time.monotonic() + TIMEOUT
        while len(frames) < count:
            more = self.cable.take(POLL_SECONDS)
            if more:
                deadline = time.monotonic() + TIMEOUT
            else:
                self.guest.take_statuses()
            assert self.job.status is None and time.monotonic() < deadline, (
                f"only {len(frames)} of {count} frames came{self.guest.last_words()}")
            frames += more
        return frames

    def forward(self, frames, returning=None, window=WINDOW):
        """Gives the frames that come back: as many as were sent, or `returning` of each window.

        What testpmd printed meanwhile is then in `log`. It polls only during this call.
        """
        # The first frames pile up, so there are full bursts however slow the sender is. But what
        # is printed of them would run into the prompt.
        is_verbose = re.findall(r"verbose level from \d+ to (\d+)", self.job.output)[-1:] > ["0"]
        if is_verbose:
            self.command("start")
        back = []
        for first in range(0, len(frames), window):
            sent = frames[first:first + window]
            self.cable.send(sent)
            if not first and not is_verbose:
                self.command("start")
            back += self.collect(returning or len(sent))
        self.log = self.command("stop")
        return back + self.cable.take()

    def packets(self):
        """Those of the last `forward`."""
        return packets_in(self.log)

    def counters(self):
        found = re.findall(r"^(\w+): (\d+)$", self.command("show port xstats 0"), re.M)
        return {name: int(count) for name, count in found}


class Machine:
    def __init__(self, guest, cables, devices):
        self.guest, self.cables, self.devices = guest, cables, devices

    def testpmd(self, arguments="", options="", card=0):
        """`arguments` are the driver's, and `options` testpmd's own."""
        device = f"{self.devices[card]},{arguments}".rstrip(",")
        return Testpmd(self.guest, self.cables[card], card, device, options)


def prepare_ours(guest):
    """Gives the last card to vfio-pci, and returns the options that put our driver on it."""
    pci, name = guest.pci[-1], "librte_net_spinwire.so"
    (guest.share / name).write_bytes(initramfs.dpdk_driver())
    guest.check(f"""
        cp /share/{name} /dpdk
        modprobe -a vfio-pci vfio_iommu_type1
        echo vfio-pci >/sys/bus/pci/devices/{pci}/driver_override
        echo {pci} >/sys/bus/pci/drivers_probe""")
    return f"-d /dpdk/{name} --no-pci --vdev net_spinwire0,pci={pci}"


@contextlib.contextmanager
def booted(folder, *cards, ours=None):
    """Each of `cards`, like `ours`, is the keys of a --nic, less the wire."""
    # DPDK's vector code crashes on a compressed run that goes round the end of its ring.
    keys = [f"{card},wrap-runs=off,tap=tap{number}" for number, card in enumerate(cards)]
    keys += [f"{ours},tap=tap{len(cards)}"] if ours else []
    with Network() as network, Guest(folder, *keys, prefix=network.prefix, dpdk=True) as guest:
        cables = [Cable(network.prefix, f"tap{number}") for number in range(len(keys))]
        theirs = guest.pci[:len(cards)]
        devices = [f"-a {pci}" for pci in theirs] + ([prepare_ours(guest)] if ours else [])
        # The model has no table of RoCE addresses, which mlx5_ib would fill.
        guest.check(f"""
            chmod 755 /; mkdir -p /var/run /var/tmp
            echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
            echo 64 >/proc/sys/vm/nr_hugepages
            modprobe mlx5_core
            for card in {" ".join(theirs)}; do
                devlink dev param set pci/$card name enable_roce value false cmode driverinit
                devlink dev reload pci/$card
                ip link set $(ls /sys/bus/pci/devices/$card/net) up
            done
            modprobe mlx5_ib
            while grep -qv up /sys/class/net/eth*/operstate; do sleep 0.05; done""")
        yield Machine(guest, cables, devices)
