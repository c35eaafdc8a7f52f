"""Every way of receiving and of sending gives the same packets. traffic.c checks their bytes."""

import collections

import pytest

from programs import (
    AVX2,
    CARDS,
    EXHAUSTIVE,
    HELPERS,
    ONE_WORKER,
    PCI,
    X86,
    finished,
    needs_x86,
    nics,
)

SIXTH_GENERATION, MULTI_PACKET = ["cx6dx", "vf"], ["cx6dx", "cx5"]
SCALAR = "rx_vec_en=0,tx_vec_en=0"
VECTOR = "avx2" if X86 else "neon"

# Each path's name in the statistics: its keys, traffic's arguments, and the cards that have it.
COMPRESSIONS = {
    "": ("rxq_cqe_comp_en=0", [], CARDS),
    "+compressed": ("rxq_cqe_comp_en=1", [], CARDS),
    "+compressed-enhanced": ("rxq_cqe_comp_en=9", [], SIXTH_GENERATION),
    "+compressed-mark": ("rxq_cqe_comp_en=1", ["no-hash"], SIXTH_GENERATION),
    "+compressed-type": ("rxq_cqe_comp_en=4", ["no-hash"], SIXTH_GENERATION),
    "+compressed-enhanced-mark": ("rxq_cqe_comp_en=10", ["no-hash"], ["vf"]),
    "+compressed-enhanced-type": ("rxq_cqe_comp_en=12", ["no-hash"], ["vf"]),
}
PLACEMENTS = {
    "scalar": ("rx_vec_en=0", []),
    VECTOR: ("rx_vec_en=1", []),
    "strides": ("mprq_en=1", []),
    "chains": ("mprq_en=0", ["chains"]),
}
TRANSMITS = {
    "scalar": ("txq_mpw_en=0", CARDS),
    "mpw": ("tx_vec_en=0", MULTI_PACKET),
    f"mpw-{VECTOR}": ("tx_vec_en=1", MULTI_PACKET),
    "mpw-inline": ("txq_inline_mpw=128", MULTI_PACKET),
}


def combinations():
    """Each way of receiving, on each card. Only an exhaustive run gives each every way of sending;
    otherwise they take those in turn."""
    turns = collections.Counter()
    for placement, (placement_key, placement_words) in PLACEMENTS.items():
        for compression, (compression_key, words, cards) in COMPRESSIONS.items():
            if placement == "strides" and words:
                continue  # A striding queue always uses the hash format.
            for card in cards:
                transmits = [name for name, (_, senders) in TRANSMITS.items() if card in senders]
                turns[card] += 1
                for transmit in transmits if EXHAUSTIVE else [
                        transmits[turns[card] % len(transmits)]]:
                    lacks = not AVX2 and "avx2" in placement + transmit
                    yield pytest.param(
                        card,
                        f"{placement_key},{compression_key},{TRANSMITS[transmit][0]}",
                        placement_words + words,
                        (placement + compression, transmit),
                        id=f"{card}-{placement}{compression}-{transmit}",
                        marks=pytest.mark.skipif(lacks, reason="needs AVX2"),
                    )


def loop(folder, card, keys, *arguments, mode=()):
    return finished(
        folder,
        [*mode, *nics(f"card={card},peer={PCI[0]}")],
        HELPERS / "traffic",
        ONE_WORKER + ["--no-huge", "-a", f"{PCI[0]},{keys}"],
        arguments,
    )


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    keys = "rx_vec_en=0,rxq_cqe_comp_en=0,txq_mpw_en=0"
    return loop(tmp_path_factory.mktemp("reference"), "cx6dx", keys, 10_000, 9018).stdout


@pytest.mark.parametrize("card, keys, words, paths", combinations())
def test_every_way_gives_the_same_packets(folder, reference, card, keys, words, paths):
    outcome = loop(folder, card, keys, 10_000, 9018, *words)
    port, model = outcome.stats["ports"][0], outcome.report["nics"][0]
    assert outcome.stdout == reference and outcome.drops(0) == {}
    assert (port["rx_path"], port["tx_path"]) == paths and port["rx_bytes"] == port["tx_bytes"]
    # The model did provoke what the combination is about.
    assert (model["compressed_cqes"] > 1000) == ("compressed" in paths[0])
    assert (model["fillers"] > 0) == ("strides" in paths[0])
    assert (model["inlined_packets"] > 1000) == ("inline" in paths[1])


@pytest.mark.parametrize("card", CARDS)
def test_the_default_layout_is_the_enhanced_one_where_the_card_has_it(folder, reference, card):
    outcome = loop(folder, card, "rx_vec_en=0", 10_000, 9018)
    layout = "-enhanced" if card in SIXTH_GENERATION else ""
    assert outcome.stdout == reference
    assert outcome.stats["ports"][0]["rx_path"] == "scalar+compressed" + layout


@needs_x86
@pytest.mark.parametrize("keys", ["tx_vec_en=1", "txq_inline_mpw=512,mprq_en=1", "txq_mpw_en=0"])
def test_every_doorbell_is_in_order(folder, reference, keys):
    assert loop(folder, "cx6dx", keys, 10_000, 9018, mode=["--trap-mmio"]).stdout == reference


@pytest.mark.parametrize("bits", [16, 24])
def test_vector_and_scalar_agree_past_the_wrap_of_every_index(folder, bits):
    """A work queue's index has 16 bits, and a completion queue's has 24."""
    if bits == 24 and not EXHAUSTIVE:
        pytest.skip("2^24 packets take a minute, so they are left to tools/test --soak")
    count = (1 << bits) + 50_000
    vector = loop(folder, "cx6dx", "rxq_cqe_comp_en=1", count, 160).stdout
    assert vector.startswith(f"{count} packets")
    assert loop(folder, "cx6dx", SCALAR + ",rxq_cqe_comp_en=9", count, 160).stdout == vector
