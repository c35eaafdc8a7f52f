"""rdma-core's own VFIO tests, as Debian ships them. RDMA_CORE_RUNS=N repeats them."""

import gzip
import os
import sys
from pathlib import Path

import pytest

from programs import PCI, SIM, nics, run

SHIPPED = Path("/usr/share/doc/rdma-core/tests")


@pytest.mark.parametrize("attempt", range(int(os.environ.get("RDMA_CORE_RUNS", 1))))
def test_mlx5_vfio(folder, attempt):
    assert SHIPPED.exists(), "install rdma-core and python3-pyverbs with their /usr/share/doc"
    (folder / "tests").mkdir()
    for file in SHIPPED.glob("*.py*"):
        text = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        # They parse 8 bytes as a whole event. Before version 2.6, scapy took the rest as zeros.
        text = text.replace(b"SwEqe(eqe_bytes)", b"SwEqe(eqe_bytes.ljust(64, bytes(1)))")
        (folder / "tests" / file.name.removesuffix(".gz")).write_bytes(text)
    done = run(
        SIM,
        nics("card=ib"),
        "--",
        sys.executable,
        folder / "tests/run_tests.py",
        "--pci-dev",
        PCI[0],
        "tests.test_mlx5_vfio.Mlx5VfioTrafficTest",
        cwd=folder,
    )
    assert done.returncode == 0 and "\nRan 2 tests" in done.stderr, done.stderr
    assert "OK" in done.stderr.splitlines(), done.stderr
