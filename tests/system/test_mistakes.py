"""A driver's mistakes must not pass on the model. mistakes.c plants them in the real driver."""

import json

import pytest

from programs import HELPERS, L2FWD, MMIO_MODES, SIM, needs_x86, nics, run


def run_with(folder, mistake, mode=()):
    script = f'LD_PRELOAD="$LD_PRELOAD {HELPERS}/libmistakes.so" MISTAKE={mistake} exec "$@"'
    done = run(SIM, "--report", folder / "report", list(mode), nics("gen=64,count=10"), "--",
               "sh", "-c", script, "sh", L2FWD, "--no-huge", "--duration", 0.5, "--", "-P")
    report = json.loads((folder / "report").read_text())
    assert (done.returncode != 0) == bool(report["violations"]), done.stderr
    return json.dumps(report["violations"]), report["nics"][0], done.stderr


def test_with_no_mistake_all_is_well(folder):
    assert run_with(folder, "none")[0] == "[]"


@needs_x86
def test_no_uar_write(folder):
    violations, card, _ = run_with(folder, "no-uar-write", ["--trap-mmio"])
    assert "no UAR write" in violations and card["wire_out"] == 0


@pytest.mark.parametrize("mode", MMIO_MODES)
def test_a_missing_umem_valid_bit(folder, mode):
    violations, _, said = run_with(folder, "no-umem-valid", mode)
    assert "CREATE_RQ" in violations and "valid" in violations
    assert "firmware refused CREATE_RQ (opcode 0x908" in said
    assert "status 0x3 (bad parameter), syndrome 0x" in said


@pytest.mark.parametrize("mode", MMIO_MODES)
def test_a_wrong_key(folder, mode):
    violations, card, said = run_with(folder, "wrong-key", mode)
    assert "key" in violations and card["wire_out"] == 0
    assert "port 0 failed" in said


def test_a_cq_destroyed_in_use(folder):
    assert "DESTROY_CQ" in run_with(folder, "cq-in-use")[0]
