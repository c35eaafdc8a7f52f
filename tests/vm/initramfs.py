"""The guest's root file system: busybox, this host's tools, our programs and some modules."""

import functools
import lzma
import os
import re
import shutil
import stat
import tempfile
from pathlib import Path, PurePosixPath

from programs import BUILD, ROOT, SIM, check, run

CACHE = ROOT / os.environ.get("SPINWIRE_VM_CACHE", "build-vm")
TREE = CACHE / "tree"
LIBRARIES = TREE / "usr/lib/x86_64-linux-gnu"
# Programs of the tree are from a newer Debian than the host's, so they run on their own C library.
LOADER = [LIBRARIES / "ld-linux-x86-64.so.2", "--library-path", LIBRARIES]
DPDK = CACHE / "dpdk"
TOOLS = ["ip", "devlink", "ethtool", "setpriv"]
MODULES = ["virtio_pci", "9pnet_virtio", "9p", "mlx5_core", "vfio-pci", "vfio_iommu_type1",
           "8021q", "vxlan", "geneve", "pktgen"]
DPDK_MODULES = ["mlx5_ib"]
ACCOUNTS = {
    "/etc/passwd": "root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n",
    "/etc/group": "root:x:0:\nuser:x:1000:\n",
}


class Archive:
    """A cpio archive in the "newc" format, which needs no root to make."""

    def __init__(self):
        self.entries = {}

    def add(self, path, mode, content=b""):
        for parent in reversed(PurePosixPath(path).parents[:-1]):
            self.entries.setdefault(str(parent), (stat.S_IFDIR | 0o755, b""))
        self.entries[path] = (mode, content)

    def file(self, path, content):
        self.add(path, stat.S_IFREG | 0o755, content)

    def link(self, path, target):
        self.add(path, stat.S_IFLNK | 0o777, target.encode())

    def encode(self):
        data = bytearray()
        entries = [*self.entries.items(), ("/TRAILER!!!", (0, b""))]
        for inode, (path, (mode, content)) in enumerate(entries, 1):
            name = path[1:].encode() + b"\0"
            fields = [inode, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name), 0]
            for part in (b"070701" + b"".join(b"%08x" % n for n in fields) + name, content):
                data += part + bytes(-len(part) % 4)
        return bytes(data)


def kernel():
    found = sorted(CACHE.glob("kernel/boot/vmlinuz-*"))
    assert found, f"there is no guest kernel in {CACHE}; run these tests with tools/test --vm"
    return found[0]


def find_tool(name):
    return shutil.which(name, path="/usr/sbin:/usr/bin:/sbin:/bin")


def libraries_in(listing):
    return map(Path, re.findall(r"(/\S*) \(0x", listing))


def add_program(archive, path, directory):
    archive.file(f"{directory}/{Path(path).name}", Path(path).read_bytes())
    # ldd fails on a static program, as busybox may be.
    for library in libraries_in(run("ldd", path).stdout):
        place = "/lib64" if library.name.startswith("ld-") else "/usr/lib"
        archive.file(f"{place}/{library.name}", library.read_bytes())


def add_dpdk(archive):
    """testpmd, its plug-in for pools, and what makes its output come line by line."""
    testpmd = DPDK / "usr/bin/dpdk-testpmd"
    assert testpmd.exists(), f"there is no DPDK in {CACHE}; run these tests with tools/test --vm"
    for path in [testpmd, *LIBRARIES.glob("librte_mempool_ring.so.??"),
                 TREE / "usr/libexec/coreutils/libstdbuf.so",
                 *libraries_in(check(LOADER, "--list", testpmd))]:
        source = LIBRARIES / path.name if path.name.startswith("ld-") else path
        archive.file(f"/dpdk/{path.name}", source.read_bytes())
    archive.file("/etc/libibverbs.d/mlx5.driver", b"driver mlx5\n")


@functools.cache
def dpdk_driver():
    """Ours, for the guest's DPDK. That is not installed, so pkg-config cannot find it."""
    installed = [f"-isystem{DPDK}/usr/include/{each}" for each in ("dpdk", "x86_64-linux-gnu/dpdk")]
    private = [f"-idirafter{CACHE}/dpdk-headers/{each}"
               for each in ("lib/ethdev", "lib/eal/include", "drivers/bus/vdev")]
    sources = [path for path in ROOT.glob("dpdk/*.c") if path.name != "loader.c"]
    with tempfile.TemporaryDirectory() as folder:
        check("cc", "-shared", "-fPIC", "-O2", "-march=corei7", "-Wno-psabi",
              "-D_GNU_SOURCE", "-DALLOW_INTERNAL_API", "-DALLOW_EXPERIMENTAL_API",
              "-include", "rte_config.h", installed, private, "-I", ROOT / "core/include",
              sources, "-L", BUILD, "-lspinwire", "-o", f"{folder}/driver")
        return Path(folder, "driver").read_bytes()


def add_modules(archive, names):
    """Unpacked here, as that is slow under emulation. Those that are built in are not listed."""
    (source,) = CACHE.glob("kernel/usr/lib/modules/*")
    target = f"/usr/lib/modules/{source.name}"
    needs = {}
    for line in (source / "modules.dep").read_text().splitlines():
        module, _, others = line.partition(":")
        needs[module] = others.split()
    wanted = [module for module in needs if Path(module).name.split(".")[0] in names]
    listing = ""
    for module in sorted(set(wanted).union(*(needs[module] for module in wanted))):
        archive.file(f"{target}/{module.removesuffix('.xz')}",
                     lzma.decompress((source / module).read_bytes()))
        listing += " ".join([module + ":", *needs[module]]).replace(".xz", "") + "\n"
    archive.file(f"{target}/modules.dep", listing.encode())
    archive.file(f"{target}/modules.builtin", (source / "modules.builtin").read_bytes())


@functools.cache
def image(dpdk=False):
    archive = Archive()
    archive.add("/tmp", stat.S_IFDIR | 0o1777)
    for directory in ("/dev", "/proc", "/sys", "/share", "/run"):
        archive.add(directory, stat.S_IFDIR | 0o755)
    for path, target in (("/bin", "usr/bin"), ("/sbin", "usr/bin"), ("/lib", "usr/lib")):
        archive.link(path, target)
    for path, text in ACCOUNTS.items():
        archive.file(path, text.encode())
    archive.file("/init", Path(__file__).with_name("init").read_bytes())

    for applet in check(find_tool("busybox"), "--list").split():
        archive.link(f"/usr/bin/{applet}", "busybox")
    add_program(archive, find_tool("busybox"), "/usr/bin")
    ours = [path for path in BUILD.glob("spinwire*") if path.is_file() and path != SIM]
    for program in [*map(find_tool, TOOLS), *ours]:
        add_program(archive, program, "/usr/local/bin")
    add_modules(archive, MODULES + DPDK_MODULES * dpdk)
    if dpdk:
        add_dpdk(archive)
    return archive.encode()
