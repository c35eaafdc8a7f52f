"""The tables of field offsets, against Linux's mlx5_ifc.h and rdma-core's Python layouts."""

import functools
import gzip
import re
from pathlib import Path

import pytest

from linux_layouts import linux
from programs import ROOT

TABLES = [ROOT / "drivers/mlx5/fw/fields.def", ROOT / "drivers/mlx5/devx/fields.def",
          ROOT / "drivers/mlx5/mkey/fields.def", ROOT / "tools/sim/device/base/fields.def"]
PYVERBS = Path("/usr/share/doc/rdma-core/tests/mlx5_prm_structs.py.gz")

RDMA_CORE_NAMES = {
    "cqc": "SwCqc", "create_cq_in": "CreateCqIn", "create_cq_out": "CreateCqOut",
    "cmd_hca_cap": "CmdHcaCap", "eqc": "SwEqc", "create_eq_in": "CreateEqIn",
    "create_mkey_in": "CreateMkeyIn", "qpc": "SwQpc",
    "paos_reg": "PaosReg", "tisc": "Tisc", "create_tis_in": "CreateTisIn",
    "mini_cqe_resp_l3_l4_tag": "mini_cqe_resp_l3l4header",
    "cq_umem_offset": "e_mtt_pointer_or_cq_umem_offset",
}
# Fields that are in neither, with the source that they were read from.
UNCONFIRMED = {
    ("query_flow_counter_in", "mkey"): "DPDK's mlx5_prm.h",
    ("query_flow_counter_in", "address"): "DPDK's mlx5_prm.h",
    ("query_flow_counter_in", "dump_to_memory"): "DPDK's mlx5_prm.h",
    ("cqc", "mini_cqe_res_format_ext"): "DPDK's mlx5_prm.h",
    ("cmd_hca_cap_2", "log_min_stride_wqe_sz"): "DPDK's mlx5_prm.h",
    ("cmd_hca_cap", "mem_rq_rmp"): "DPDK's mlx5_prm.h",
    ("per_protocol_networking_offload_caps", "tunnel_stateless_gtp"): "DPDK's mlx5_prm.h",
    ("cmd_hca_cap", "sigerr_domain_and_sig_type"): "libmlx5's mlx5_ifc.h",
}
# Where rdma-core 44's test layouts are at odds with both Linux and DPDK, which run on the cards.
OUTVOTED = {("cmd_hca_cap", "enhanced_cqe_compression")}
# Linux has renamed this capability, and given its name to another.
RENAMED = {"relaxed_ordering_read": "relaxed_ordering_read_pci_enabled"}


def our_rows():
    """{(layout, field): (offset, width)}, with None as the field for a layout's size."""
    rows = {}
    for table in TABLES:
        text = table.read_text()
        for layout, size in re.findall(r"^LAYOUT\((\w+), (\w+)\)", text, re.M):
            rows[layout, None] = (0, int(size, 0))
        fields = re.findall(r"^FIELD\((\w+), (\w+), (\w+), (\w+)\)", text, re.M)
        for layout, field, *place in fields:
            rows[layout, field] = tuple(int(number, 0) for number in place)
    return rows


class RdmaCore:
    """Its layouts are scapy packets."""

    def __init__(self, path):
        self.names = {}
        exec(gzip.decompress(path.read_bytes()), self.names)

    @functools.cache
    def layout(self, name):
        packet = self.names.get(RDMA_CORE_NAMES.get(name))
        places, offset = {}, 0
        for field in packet.fields_desc if packet else []:
            width = (getattr(field, "size", None)
                     or 8 * len(field.addfield(packet(), b"", field.default)))
            places[RENAMED.get(field.name, field.name)] = (offset, width)
            offset += width
        places |= {ours: places[theirs] for ours, theirs in RDMA_CORE_NAMES.items()
                   if theirs in places}
        return {field: place for field, place in places.items() if (name, field) not in OUTVOTED}


@functools.cache
def rdma_core():
    if not PYVERBS.exists():
        pytest.skip("needs the documentation files of python3-pyverbs")
    return RdmaCore(PYVERBS)


@pytest.mark.parametrize("load, at_least", [(linux, 400), (rdma_core, 40)])
def test_offsets_agree(load, at_least):
    source, ours = load(), our_rows()
    theirs = {row: source.layout(row[0])[row[1]] for row in ours if row[1] in source.layout(row[0])}
    assert {row: (ours[row], theirs[row]) for row in theirs if ours[row] != theirs[row]} == {}
    assert len(theirs) >= at_least


def test_every_field_is_in_one_of_them():
    sources = [linux(), rdma_core()]
    missing = {(layout, field) for layout, field in our_rows()
               if not any(field in source.layout(layout) for source in sources)}
    assert missing == set(UNCONFIRMED)
