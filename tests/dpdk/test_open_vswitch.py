"""Debian's Open vSwitch switches between two namespaces over the driver, and offloads to it."""

import contextlib
import getpass
import json
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from hosts import Network, assert_transfer_works, ping
from programs import CPUS, PCI, SIM, TIMEOUT, check, nics, wait_until, words
from testpmd import DPDK_BUILD, DRIVER, environment

PACKAGES = ["openvswitch-common", "openvswitch-switch", "openvswitch-switch-dpdk"]


@pytest.fixture(scope="module")
def unpacked():
    """Installing the packages would start their services on this host."""
    home = DPDK_BUILD / f"openvswitch-{check('pkg-config', '--modversion', 'libdpdk').strip()}"
    if not home.exists():
        with tempfile.TemporaryDirectory(dir=DPDK_BUILD) as download:
            check("apt-get", "-qq", "-o", f"APT::Sandbox::User={getpass.getuser()}", "download",
                  PACKAGES, cwd=download)
            for package in list(Path(download).glob("*.deb")):
                check("dpkg-deb", "--extract", package, f"{download}/files")
            Path(download, "files").rename(home)
    return home / "usr"


class Switch:
    """All its files are in the folder, and its own interfaces in the simulator's namespace."""

    def __init__(self, usr, folder):
        self.usr, self.folder = usr, folder
        self.environment = environment(folder) | {
            f"OVS_{kind}DIR": str(folder) for kind in ("RUN", "LOG", "DB", "SYSCONF")}

    def tool(self, name, *arguments):
        return check(self.usr / "bin" / name, *arguments, env=self.environment)

    def appctl(self, *arguments):
        return self.tool("ovs-appctl", "--target=ovs-vswitchd-dpdk", *arguments)

    def vsctl(self, line):
        return self.tool("ovs-vsctl", "--retry", f"--timeout={TIMEOUT}", line.split())

    @contextlib.contextmanager
    def daemon(self, *command):
        with open(self.folder / "log", "a") as log, subprocess.Popen(
                words(*command, "--pidfile"), env=self.environment, stdout=log,
                stderr=log) as process:
            try:
                yield process
            except BaseException:
                print((self.folder / "log").read_text()[-8000:])
                raise
            finally:
                process.terminate()

    @contextlib.contextmanager
    def running(self, prefix):
        database = self.folder / "conf.db"
        self.tool("ovsdb-tool", "create", database,
                  self.usr / "share/openvswitch/vswitch.ovsschema")
        with self.daemon(prefix, self.usr / "sbin/ovsdb-server", database,
                         f"--remote=punix:{self.folder}/db.sock"):
            # Without --legacy-mem it adds --in-memory, which DPDK refuses beside --no-huge.
            extra = f"--no-huge --legacy-mem -m 768 --no-pci --no-shconf --no-telemetry -d {DRIVER}"
            self.vsctl("--no-wait init")
            self.tool("ovs-vsctl", "--no-wait", "set", "Open_vSwitch", ".", [
                f"other_config:{setting}" for setting in (
                    "dpdk-init=true", f'dpdk-extra="{extra}"', "per-port-memory=true",
                    f"pmd-cpu-mask={1 << CPUS[-1]:x}", "hw-offload=true")])
            with self.daemon(prefix, SIM, "--report", self.folder / "report.json",
                             nics("tap=tap0", "tap=tap1"), "--",
                             self.usr / "lib/openvswitch-switch-dpdk/ovs-vswitchd-dpdk",
                             "--disable-system", "-vcoverage:off") as switch:
                yield
                self.appctl("exit", "--cleanup")
                assert switch.wait(TIMEOUT) == 0


def test_a_ping_is_switched_and_its_flows_are_offloaded(unpacked, folder):
    def hits_by_mark():
        shown = switch.appctl("dpif-netdev/pmd-stats-show")
        return sum(map(int, re.findall(r"phwol hits: (\d+)", shown)))

    def is_offloaded():
        ping(hosts[0], 1)
        return hits_by_mark() > 0

    switch = Switch(unpacked, folder)
    with Network() as network, switch.running(network.prefix):
        switch.vsctl("add-br br0 -- set Bridge br0 datapath_type=netdev")
        for port in (0, 1):
            switch.vsctl(f"add-port br0 p{port} -- set Interface p{port} type=dpdk options:n_rxq=2 "
                         f"options:dpdk-devargs=net_spinwire{port},pci={PCI[port]}")
            assert switch.vsctl(f"get Interface p{port} error") == "[]\n"
        hosts = [network.host(port, mtu=4000) for port in (0, 1)]
        wait_until(is_offloaded)
        flows = switch.appctl("dpctl/dump-flows", "-m")
        assert re.search(r"eth_type\(0x0800\).*offloaded:partial", flows), flows

        # For each change it starts the port again on a new mempool, and soon frees the old one.
        for mtu, queues in ((1600, 3), (4000, 1)):
            for port in (0, 1):
                switch.vsctl(f"set Interface p{port} mtu_request={mtu} options:n_rxq={queues}")
            ping(hosts[0], 1, "-s", mtu - 28, "-M", "do")
        assert_transfer_works(*hosts, 1, size=1 << 20)
        switch.vsctl("del-port p0 -- del-port p1")
    report = json.loads((folder / "report.json").read_text())
    assert report["violations"] == []
    assert [nic["objects_leaked"] for nic in report["nics"]] == [0, 0]
