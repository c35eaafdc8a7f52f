"""The guest's root file system: busybox, this host's tools, our programs and some modules."""

import functools
import lzma
import os
import re
import shutil
import stat
from pathlib import Path, PurePosixPath

from programs import BUILD, ROOT, SIM, check

CACHE = ROOT / os.environ.get("SPINWIRE_VM_CACHE", "build-vm")
TOOLS = ["ip", "ethtool", "setpriv"]
MODULES = ["virtio_pci", "9pnet_virtio", "9p", "mlx5_core", "vfio-pci", "vfio_iommu_type1",
           "8021q", "vxlan", "pktgen"]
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


def add_program(archive, path, directory):
    archive.file(f"{directory}/{Path(path).name}", Path(path).read_bytes())
    for library in map(Path, re.findall(r"(/.*) \(0x", check("ldd", path))):
        place = "/lib64" if library.name.startswith("ld-") else "/usr/lib"
        archive.file(f"{place}/{library.name}", library.read_bytes())


def add_modules(archive):
    """Unpacked here, as that is slow under emulation. Those that are built in are not listed."""
    (source,) = CACHE.glob("kernel/usr/lib/modules/*")
    target = f"/usr/lib/modules/{source.name}"
    needs = {}
    for line in (source / "modules.dep").read_text().splitlines():
        module, _, others = line.partition(":")
        needs[module] = others.split()
    wanted = [module for module in needs if Path(module).name.split(".")[0] in MODULES]
    listing = ""
    for module in sorted(set(wanted).union(*(needs[module] for module in wanted))):
        archive.file(f"{target}/{module.removesuffix('.xz')}",
                     lzma.decompress((source / module).read_bytes()))
        listing += " ".join([module + ":", *needs[module]]).replace(".xz", "") + "\n"
    archive.file(f"{target}/modules.dep", listing.encode())
    archive.file(f"{target}/modules.builtin", (source / "modules.builtin").read_bytes())


@functools.cache
def image():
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
    add_modules(archive)
    return archive.encode()
