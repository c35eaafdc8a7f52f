"""spinwire devices, bind, unbind and hugepages, on made-up hosts."""

import re
import shlex
import shutil

import pytest

from made_up_host import CARD, OTHER, POWERLESS, THIRD, Host, holding
from programs import ROOT, assert_one_message

DEVICE = f"sys/bus/pci/devices/{CARD}"
POOL = "sys/devices/system/node/node{}/hugepages/hugepages-{}kB/nr_hugepages"


@pytest.fixture
def host(tmp_path):
    made = Host(tmp_path)
    made.add(CARD, "mlx5_core", node=1)
    made.add_interface("ens1f0", CARD)
    return made


def succeeds(host, *arguments):
    done = host.spinwire(*arguments)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


def refused(host, arguments, *expected, prefix=()):
    done = host.spinwire(arguments, prefix=prefix)
    assert_one_message(done, *expected)
    assert host.read("sys/made-up/writes") == ""
    return done.stdout


def test_devices(host):
    host.add_default_route("ens1f0")
    host.add_vf(CARD, 0, THIRD, group=14)
    host.add(OTHER, None, group=None, ids=(0x15b3, 0x1017), kind=0x020700, node=-1)
    host.add("0000:01:00.0", "i40e", group=2, ids=(0x8086, 0x1572))
    rows = host.spinwire("devices", prefix=holding(14)).stdout.splitlines()
    assert [re.split("  +", row) for row in rows] == [
        ["PCI", "CARD", "NODE", "GROUP", "DRIVER", "USE"],
        [CARD, "ConnectX-6 Dx", "1", "12", "mlx5_core", "ens1f0, default route, 1 VF"],
        [OTHER, "ConnectX-5", "-", "-", "-", "InfiniBand"],
        [THIRD, "ConnectX VF", "0", "14", "vfio-pci",
         f"process {host.read('holder')}, VF of {CARD}"],
    ]


def test_bind_and_its_undo(host):
    said = succeeds(host, "bind", "ens1f0")
    assert said.index("interface ens1f0") < said.index(f"{CARD} is on vfio-pci.")
    assert host.driver(CARD) == "vfio-pci" and host.doctor("-l", 4) == {}
    assert "already" in succeeds(host, "bind", CARD)
    assert "would run" in succeeds(host, "unbind", "--dry-run", CARD)
    assert host.driver(CARD) == "vfio-pci"
    assert "on mlx5_core" in succeeds(host, said.split("sudo spinwire ")[1].split())
    assert host.driver(CARD) == "mlx5_core" and host.read(f"{DEVICE}/driver_override") == "(null)"
    assert "already" in succeeds(host, "unbind", CARD)


def test_a_dry_run_names_every_loss_and_the_real_writes(host):
    host.add_interface("bond0", over="ens1f0")
    host.write("sys/class/net/bond0/bonding/mode", "active-backup 1")
    host.add_interface("br0", over="bond0")
    host.write("sys/class/net/br0/bridge/stp_state", 0)
    host.write(f"{DEVICE}/ptp/ptp2/dev", "246:2")
    host.write(f"{DEVICE}/infiniband/mlx5_0/ports/1/link_layer", "Ethernet")
    host.add_vf(CARD, 0, THIRD, group=14)
    before = host.snapshot()
    lines = succeeds(host, "bind", "--dry-run", "--force", CARD).splitlines()
    assert host.snapshot() == before
    assert lines[1:7] == ["  interface ens1f0", "  ens1f0 as a member of bond bond0",
                          "  bond0 as a port of bridge br0", "  PTP clock /dev/ptp2",
                          "  RDMA device mlx5_0", f"  VF {THIRD} (vfio-pci)"]
    refused(host, ["bind", CARD], "has VFs", "--force")
    succeeds(host, "bind", "--force", CARD)
    promised = [(line.split("/")[-1], line.split()[3]) for line in lines[7:]]
    written = [tuple(line.split("/")[-1].split())
               for line in host.read("sys/made-up/writes").splitlines()]
    assert promised == written and host.driver(CARD) == "vfio-pci"


@pytest.mark.parametrize("interface", ["ens1f0", "vlan5"])
@pytest.mark.parametrize("family", ["-4", "-6"])
def test_the_default_route_is_kept_unless_forced(host, family, interface):
    host.add(OTHER, "mlx5_core", group=13)
    host.add_interface("ens1f1", OTHER)
    host.add_interface("bond0", over="ens1f0")
    host.add_interface("vlan5", over="bond0")
    host.add_default_route(interface, family)
    host.bring_up("ens1f1")
    host.ip("route add 192.0.2.0/24 dev ens1f1", "-6 route add 2001:db8::/32 dev ens1f1")
    said = refused(host, ["bind", OTHER, CARD], f"{CARD} carries the default route", "--force")
    assert f"{interface}, which has the default route" in said
    assert "ens1f1, which has routes" in succeeds(host, "bind", OTHER)
    succeeds(host, "bind", "--force", CARD)
    assert host.driver(CARD) == "vfio-pci"


def test_a_port_of_open_vswitch_is_kept_unless_forced(host):
    host.add_interface("ovs-system", over="ens1f0")
    refused(host, ["bind", CARD], "Open vSwitch", "--force")


def test_a_bind_that_the_kernel_refuses_is_undone(host):
    host.write("sys/made-up/refuses-vfio-pci", "")
    assert_one_message(host.spinwire("bind", CARD), "given back", "dmesg")
    assert host.driver(CARD) == "mlx5_core" and host.read(f"{DEVICE}/driver_override") == "(null)"


@pytest.mark.parametrize("vfio_refuses", [False, True])
def test_a_vf_gets_its_driver_back_with_autoprobe_off(host, vfio_refuses):
    host.add_vf(CARD, 0, THIRD, group=14, driver="mlx5_core")
    host.write(f"{DEVICE}/sriov_drivers_autoprobe", 0)
    if vfio_refuses:
        host.write("sys/made-up/refuses-vfio-pci", "")
        assert_one_message(host.spinwire("bind", THIRD), "given back")
    else:
        succeeds(host, "bind", THIRD)
        succeeds(host, "unbind", THIRD)
    assert host.driver(THIRD) == "mlx5_core"
    assert host.read(f"sys/bus/pci/devices/{THIRD}/driver_override") == "(null)"


def test_no_card_is_taken_from_a_kernel_with_large_pages(host):
    host.environment["MADE_UP_PAGE_SIZE"] = 65536
    refused(host, ["bind", CARD], "64 KiB pages", "boot a kernel")


def test_vfio_is_loaded_first(host):
    shutil.rmtree(host.root / "sys/bus/pci/drivers/vfio-pci")
    host.environment["PATH"] = host.root / "bin"
    refused(host, ["bind", CARD], "sudo modprobe vfio-pci")
    host.write("bin/modprobe", "#!/bin/sh\n/bin/mkdir /sys/bus/pci/drivers/$1")
    (host.root / "bin/modprobe").chmod(0o755)
    succeeds(host, "bind", CARD)
    assert host.driver(CARD) == "vfio-pci"


def test_the_rest_of_a_group(host):
    disk, bridge, stranger = "0000:3c:00.0", "0000:3a:00.0", "0000:01:00.0"
    host.add(disk, "nvme", ids=(0x144d, 0xa808), kind=0x010802)
    host.add(bridge, "pcieport", ids=(0x8086, 0x2030), kind=0x060400)
    host.add(stranger, "i40e", group=2, ids=(0x8086, 0x1572))
    refused(host, ["bind", disk], "no ConnectX", "--force")
    for device in [bridge, stranger]:
        refused(host, ["bind", "--force", CARD, device], f"{device} (8086:")
    assert succeeds(host, "bind", CARD).endswith(f"sudo spinwire bind {disk}\n")
    succeeds(host, "bind", "--force", disk)
    assert "on nvme" in succeeds(host, "unbind", disk)


def test_the_user_gets_the_group(host):
    assert "would run: chown 7 /dev/vfio/12\n" in succeeds(host, "bind", "-n", "--user", 7, CARD)
    succeeds(host, "bind", "--user", "root", CARD)
    # The namespace has no user but root, so the kernel refuses any other.
    assert_one_message(host.spinwire("bind", "--user", 7, CARD), "cannot give /dev/vfio/12 to 7")


def test_a_card_in_use_is_not_unbound(host):
    host.add(OTHER, group=13)
    refused(host, ["unbind", OTHER], f"{OTHER} is open in process ", prefix=holding(13))


def test_unbind_with_no_driver_to_go_to(host):
    host.add(OTHER, group=13)
    host.write("sys/made-up/refuses-mlx5_core", "")
    assert_one_message(host.spinwire("unbind", OTHER), "modprobe mlx5_core")


def test_without_root(host):
    for path in [f"{DEVICE}/driver_override", POOL.format(1, 2048), "sys/bus/pci/drivers_probe"]:
        (host.root / path).chmod(0o444)
    for arguments in [["bind", CARD], ["hugepages", "1G"]]:
        refused(host, arguments, "Permission denied", "sudo", prefix=POWERLESS)


@pytest.mark.parametrize("arguments, expected", [
    (["bind"], "no card"), (["bind", CARD, "ens1f0"], "twice"), (["bind", OTHER], "no IOMMU"),
    (["bind", "--user", "no-such-user", CARD], "no user"), (["unbind", "-f", CARD], "'-f'"),
    (["devices", CARD], "no arguments"), (["hugepages", "lots"], "'lots' is not a size"),
    (["hugepages", "--node", 2, "1G"], "--node '2'"), (["hugepages", "1G", "2G"], "second size"),
    (["hugepages", "--page-size", "4M", "1G"], "2M or 1G"),
])
def test_bad_arguments(host, arguments, expected):
    host.add(OTHER, "mlx5_core", group=None)
    refused(host, arguments, expected)


def test_hugepages(host):
    def counts():
        return [int(host.read(POOL.format(node, size)))
                for size in (2048, 1048576) for node in (0, 1)]

    said = succeeds(host, "hugepages", "--dry-run", "1G")
    assert said == f"would run: echo 512 > /{POOL.format(1, 2048)}\n"
    assert counts() == [128, 128, 0, 0]
    succeeds(host, "hugepages", "1G")
    succeeds(host, "hugepages", "--node", 0, "--page-size", "1G", "1500M")
    assert counts() == [128, 512, 2, 0]
    table = succeeds(host, "hugepages", "--node", 1)
    assert table.splitlines()[1].split() == ["1", "2M", "512", "128", "1024"]
    assert_one_message(host.spinwire("hugepages", "4G"), "only 1000 of 2048", "hugepages=1:2048")
    shutil.rmtree(host.root / DEVICE)
    succeeds(host, "hugepages", 0)
    assert counts() == [0, 0, 2, 0]


def test_hugepages_on_a_kernel_without_numa(host):
    shutil.rmtree(host.root / "sys/devices/system/node")
    succeeds(host, "hugepages", 64)
    assert host.read("sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages") == "32"


def test_the_getting_started_page(tmp_path):
    """Its commands print what it shows, on the host that it describes."""
    host = Host(tmp_path)
    host.hugepages(0, 0)
    host.write("sys/devices/system/cpu/isolated", "")
    host.write("sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages", 128)
    host.write("sys/devices/system/node/node0/hugepages/hugepages-2048kB/free_hugepages", 128)
    for number, address in enumerate([CARD, OTHER]):
        host.add(address, "mlx5_core", group=12 + number, **{f"ptp/ptp{number}/dev": ""})
        host.add_interface(f"ens1f{number}", address)
    host.add_default_route("ens1f0")
    host.environment["USER"] = "root"
    page = (ROOT / "docs/tasks/cards.md").read_text()
    shown = re.findall(r"^\$ (?:sudo )?spinwire (.*)\n((?:[^$`].*\n)*)", page, re.MULTILINE)
    assert len(shown) >= 5
    for command, output in shown:
        assert succeeds(host, shlex.split(command.replace("$USER", "root"))) == output
