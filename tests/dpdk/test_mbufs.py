"""Every kind of mbuf through the driver's bursts. The cases are in mbufs.c."""

import json
import subprocess

import pytest
from programs import PCI, SIM, TIMEOUT, check, words
from testpmd import DPDK_BUILD, eal_options, environment


def check_mbufs(folder, eal, fault=""):
    check("ninja", "-C", DPDK_BUILD, "mbufs")
    keys, choice = (f",fault={fault}@0.2", {"WITH_FAULTS": "1"}) if fault else ("", {})
    cable = ["--nic", f"{PCI[0]},peer={PCI[1]}{keys}", "--nic", PCI[1] + keys]
    command = words(SIM, "--report", folder / "report", cable, "--", DPDK_BUILD / "mbufs", eal)
    done = subprocess.run(command, env=environment(folder) | choice, text=True, timeout=TIMEOUT,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0 and "PASSED" in done.stdout, done.stdout
    assert "will be copied" not in done.stdout
    assert json.loads((folder / "report").read_text())["violations"] == []


@pytest.mark.parametrize("bits", [64, pytest.param(256, marks=pytest.mark.core)])
def test_scalar_and_vector_code_take_every_kind_of_mbuf(folder, bits):
    check_mbufs(folder, [*eal_options(), f"--force-max-simd-bitwidth={bits}"])


@pytest.mark.parametrize("fault", ["reset", "aer", "fw-fatal"])
def test_every_mbuf_comes_back_from_a_card_that_fails(folder, fault):
    check_mbufs(folder, eal_options(), fault)


def test_hugepages_come_and_go_under_the_driver(folder, huge_folder):
    check_mbufs(folder, eal_options(memory=["--huge-dir", huge_folder]))
