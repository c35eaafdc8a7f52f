"""Block signatures, against published vectors, those of tests on cards, ISA-L and crcmod."""

import dataclasses
import math
import random
import re
from errno import EBADMSG, EINVAL

import pytest

from key_support import (
    APP_ESCAPE,
    BAD_APP_TAG,
    BAD_GUARD,
    BAD_REF_TAG,
    BOTH_ESCAPE,
    CRC32,
    CRC32C,
    CRC64,
    DIF_CHECKSUM,
    DIF_CRC,
    GOOD,
    MEMORY,
    NONE,
    UNKNOWN,
    Domain,
    Refused,
    crc,
    opened,
)
from programs import BUILD, ROOT, SIM, nics, run

A, K = b"\xa5" * 512, b"123456789"
DIF = Domain(DIF_CRC, seed_ones=True, app_tag=0x5678, ref_tag=0xF0DEBC9A)
BLOCKS = [512, 520, 4048, 4096, 4160]


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    with opened(tmp_path_factory.mktemp("signatures")) as card:
        yield card


def inverted(data, *places):
    return bytes(byte ^ 0xFF * (place in places) for place, byte in enumerate(data))


def signed_by_card(card, domain, data):
    return card.fetch(card.signed(data, wire=domain)[0], len(domain.sign(data)))


def sum_by_card(card, kind, seed_ones, block):
    field = signed_by_card(card, Domain(kind, len(block), seed_ones), block)[len(block):]
    order = "little" if kind in (CRC32C, CRC64) else "big"
    return int.from_bytes(field[:2] if kind >= DIF_CRC else field, order)


@pytest.mark.parametrize(
    "kind, width, k_ones, k_zero, a_ones, a_zero",
    [
        (CRC32, 4, 0xFC891918, 0x765E7680, 0x88CB6093, 0x699ACA21),
        (CRC32C, 4, 0xE3069283, 0xA71C05DF, 0x7BE5157D, 0xB4E60742),
        (CRC64, 8, 0xAE8B14860A799888, 0x87FF3F9B2B57C87B, 0x489C3FDBD283F79A, 0xAA85CE0C45DB8A8C),
        (DIF_CRC, 2, 0x8E3C, 0xD0DB, 0xEC7D, 0x9EC6),
    ],
)
def test_crc_vectors(card, kind, width, k_ones, k_zero, a_ones, a_zero):
    for seed_ones, of_k, of_a in [(True, k_ones, a_ones), (False, k_zero, a_zero)]:
        assert (crc(kind, seed_ones, K), crc(kind, seed_ones, A)) == (of_k, of_a)
        assert sum_by_card(card, kind, seed_ones, A) == of_a
        # From a seed of 0, leading zeros change nothing, and a seed of ones inverts the start.
        message = inverted(K, *range(width * seed_ones))
        assert sum_by_card(card, kind, False, message.rjust(512, b"\0")) == of_k


def test_other_published_vectors(card):
    rfc_3720 = (b"\xff" * 4 + bytes(28)).rjust(512, b"\0")
    assert signed_by_card(card, Domain(CRC32C), rfc_3720)[512:] == bytes.fromhex("aa36918a")
    assert sum_by_card(card, CRC64, True, bytes(4096)) == 0x6482D367EB22B64E
    for seed_ones in False, True:
        rfc_1071 = bytes.fromhex("0001f203f4f5f6f7").ljust(512, b"\0")
        assert sum_by_card(card, DIF_CHECKSUM, seed_ones, rfc_1071) == 0x220D
        assert sum_by_card(card, DIF_CHECKSUM, seed_ones, A) == 0x5A5A


@pytest.mark.parametrize(
    "domain, place, error",
    [
        (DIF, 0, (BAD_GUARD, 0xEC7D, 0x9916, 519)),
        (DIF, 514, (BAD_APP_TAG, 0xA978, 0x5678, 519)),
        (DIF, 516, (BAD_REF_TAG, 0x0FDEBC9A, 0xF0DEBC9A, 519)),
        (Domain(CRC32), 0, (BAD_GUARD, 0x699ACA21, 0xE33CB35A, 515)),
    ],
)
def test_the_corruptions_seen_on_cards(card, domain, place, error):
    damaged = inverted(domain.sign(A), place)
    key, start = card.signed(damaged, memory=domain)
    for _ in range(3):
        assert card.fetch(key, 512, EBADMSG) == damaged[:512]
        assert card.check(key) == error and card.check(key)[0] == GOOD
    card.memory[start:start + len(damaged)] = domain.sign(A)
    assert card.fetch(key, 512) == A and card.check(key)[0] == GOOD

    on_wire, _ = card.signed(512, wire=domain)
    card.store(on_wire, damaged, EBADMSG)
    assert card.check(on_wire) == error


def test_the_signature_cases_of_rdma_cores_tests(card):
    for signature, size, verdict in [
        ({"wire": DIF}, 512, GOOD),
        ({"wire": Domain(CRC32)}, 512, GOOD),
        ({"memory": Domain(CRC32)}, 516, BAD_GUARD),
    ]:
        sender, _ = card.signed(b"c" * size, **signature)
        # Those tests stop short of the wire's field, which only a key that checks nothing allows.
        check = 0 if "wire" in signature else None
        receiver, start = card.signed(b"s" * size, **signature, check=check)
        assert card.copy(receiver, 0, sender, 0, 512) == (EBADMSG if verdict else 0)
        assert card.read(start, 512) == b"c" * 512
        assert (card.check(sender)[0], card.check(receiver)[0]) == (verdict, GOOD)


def random_domain(rng, block):
    domain = Domain(rng.randrange(6), block, rng.random() < 0.5)
    if domain.kind < DIF_CRC:
        return domain
    return dataclasses.replace(
        domain,
        app_tag=rng.choice([1, rng.getrandbits(16)]),
        ref_tag=rng.choice([2**32 - 2, rng.getrandbits(32)]),
        remap=rng.random() < 0.5,
    )


def test_random_signatures_over_random_layouts_agree_with_isal_and_crcmod(card):
    rng, key, seen = random.Random(1), card.create(48, signatures=True), set()
    for _ in range(300):
        sizes = rng.choice([[size, size] for size in BLOCKS] + [[512, 4096], [4160, 520]])
        memory, wire = (random_domain(rng, size) for size in sizes)
        seen.add((memory.kind, wire.kind))
        data, other = (rng.randbytes(count) for count in [math.lcm(*sizes) * rng.randint(1, 4)] * 2)
        stored = memory.sign(data)
        cuts = [0, *sorted(rng.sample(range(1, len(stored)), rng.randrange(48))), len(stored)]
        pieces = [stored[start:end] for start, end in zip(cuts, cuts[1:])]
        entries = [(card.whole, card.place(piece + b"gap"), len(piece)) for piece in pieces]
        card.configure(key, entries, memory=memory, wire=wire)

        assert card.call("info", key)[3] == len(wire.sign(data))
        assert card.fetch(key, len(wire.sign(data))) == wire.sign(data), (memory, wire)
        card.store(key, wire.sign(other))
        assert b"".join(card.read(*entry[1:]) for entry in entries) == memory.sign(other)
        if wire.kind != NONE:
            sent = wire.sign(data)
            place, unit = rng.randrange(len(sent)), len(wire.sign(data[: wire.block]))
            card.store(key, inverted(sent, place), EBADMSG)
            assert card.check(key)[3] == place // unit * unit + unit - 1
    assert len(seen) == 36


def test_fields_interleave_from_a_buffer_of_their_own(card):
    data, domain = random.Random(2).randbytes(4 * 512), dataclasses.replace(DIF, remap=True)
    blocks, fields = card.place(len(data)), card.place(4 * 8)
    key = card.configure(
        card.create(signatures=True),
        [(card.whole, blocks, 512), (card.whole, fields, 8)],
        repeat=4,
        memory=domain,
    )
    card.store(key, data)
    assert card.read(blocks, len(data)) == data
    assert card.read(fields, 32) == b"".join(
        domain.field(data[n * 512:][:512], n) for n in range(4)
    )


def test_the_check_mask_picks_bytes(card):
    for byte in range(8):
        damaged, bit = inverted(DIF.sign(A), 512 + byte), 0x80 >> byte
        card.fetch(card.signed(damaged, memory=DIF, check=0xFF ^ bit)[0], 512)
        card.fetch(card.signed(damaged, memory=DIF, check=bit)[0], 512, EBADMSG)


@pytest.mark.parametrize("kind", [CRC32, CRC32C])
def test_a_mask_that_picks_nothing_of_the_field_is_refused(card, kind):
    short = Domain(kind)
    for signature in [{"memory": short, "check": 0x0F}, {"wire": short, "check": 0x01},
                      {"memory": short, "wire": short, "copy": 0x0F}]:
        with pytest.raises(Refused, match="EINVAL.*picks no byte.*use bits of 0xf0"):
            card.signed(516 if "memory" in signature else 512, **signature)
    with pytest.raises(Refused, match="EINVAL.*neither domain is signed"):
        card.signed(512, memory=Domain(), check=0xF0)
    card.fetch(card.signed(A + b"junk", memory=short, check=0xFF)[0], 512, EBADMSG)


def test_a_mask_that_suits_one_domain_serves_only_copies_that_come_in_from_that(card):
    key, _ = card.signed(A + b"junk", memory=Domain(CRC32), wire=DIF, check=0x0F)
    card.fetch(key, 520, EINVAL)
    assert "picks no byte" in card.message
    card.store(key, inverted(DIF.sign(A), 519), EBADMSG)
    key, _ = card.signed(DIF.sign(A), memory=DIF, wire=Domain(CRC32), check=0x0F)
    card.store(key, A + b"junk", EINVAL)
    assert card.fetch(key, 516) == Domain(CRC32).sign(A)


@pytest.mark.parametrize("domain", [DIF, Domain(CRC32), Domain(CRC64)])
def test_no_damaged_block_comes_in_without_its_field(card, domain):
    key, start = card.signed(1024, wire=domain)
    sent = inverted(domain.sign(A * 2), 600)
    short = len(sent) - len(domain.field(A))
    card.store(key, sent[:short], EINVAL)
    assert "would go unchecked" in card.message and card.read(start, 1024) == bytes(1024)
    card.store(key, sent, EBADMSG)
    card.store(key, domain.sign(A * 2))
    assert card.fetch(key, short) == domain.sign(A * 2)[:short]


@pytest.mark.parametrize("invalidate", [False, True])
def test_an_unread_error_goes_with_the_layout(card, invalidate):
    key, _ = card.signed(A + b"junk", memory=Domain(CRC32))
    card.fetch(key, 512, EBADMSG)
    if invalidate:
        card.invalidate(key)
        assert card.check(key)[0] == GOOD
    start = card.place(DIF.sign(A))
    card.configure(key, [(card.whole, start, 520)], memory=DIF)
    assert card.fetch(key, 512) == A and card.check(key)[0] == GOOD
    card.memory[start] ^= 0xFF
    card.fetch(key, 512, EBADMSG)
    assert card.check(key) == (BAD_GUARD, 0xEC7D, 0x9916, 519)


@pytest.mark.parametrize("at, value", [(32, 0x01), (34, 1), (35, 2), (35, 0)],
                         ids=["syndrome", "type", "domain", "unsigned-domain"])
def test_a_report_that_libmlx5_would_not_know_is_no_guard_fault(card, at, value):
    key, _ = card.signed(inverted(DIF.sign(A), 0), memory=DIF)
    queue = card.call("queue", 0)[0]
    card.call("burst", queue, 1, card.whole, card.place(512), key, 0, 512)
    card.call("misreport", at, value)
    assert card.call("poll", queue, 1)[1] == EBADMSG
    assert card.check(key) == (UNKNOWN, 0xEC7D5678F0DEBC9A, 0x99165678F0DEBC9A, 519)
    card.call("destroy_queue", queue)


def test_the_manual_names_the_crc_that_each_seed_gives(card):
    # The check values of "123456789" in the RevEng catalogue.
    catalogue = {"CRC-32/CKSUM": 0x765E7680, "CRC-32/BZIP2": 0xFC891918, "CRC-32/ISCSI": 0xE3069283,
                 "CRC-64/NVME": 0xAE8B14860A799888, "CRC-16/T10-DIF": 0xD0DB}
    manual, named = (ROOT / "docs/reference/keys.md").read_text(), set()
    for name, kind in [("CRC32", CRC32), ("CRC32C", CRC32C), ("CRC64_XP10", CRC64),
                       ("T10DIF_CRC", DIF_CRC)]:
        cells = re.search(rf"^\| `{name}` \|(.*)\|$", manual, re.M)[1].split("|")
        for seed_ones, cell in enumerate(cells[-2:]):
            if cell.strip() in catalogue:
                named.add(cell.strip())
                assert crc(kind, seed_ones, K) == catalogue[cell.strip()]
                assert sum_by_card(card, kind, seed_ones, A) == crc(kind, seed_ones, A)
    assert named == set(catalogue)


def test_the_copy_mask_picks_bytes(card):
    junk, good = bytes(range(1, 9)), DIF.field(A)
    for mask, wire, field in [
        (0x00, DIF, good),
        (0xFF, DIF, junk),
        (0x31, DIF, good[:2] + junk[2:4] + good[4:7] + junk[7:]),
        (None, DIF, junk),
        (None, dataclasses.replace(DIF, app_tag=9), junk[:2] + b"\0\x09" + junk[4:]),
    ]:
        key, _ = card.signed(A + junk, memory=DIF, wire=wire, check=0, copy=mask)
        assert card.fetch(key, 520) == A + field


@pytest.mark.parametrize(
    "escape, tags, status",
    [
        (0, "ffffffffffff", EBADMSG),
        (APP_ESCAPE, "ffff00000000", 0),
        (APP_ESCAPE, "fffeffffffff", EBADMSG),
        (BOTH_ESCAPE, "ffffffffffff", 0),
        (BOTH_ESCAPE, "ffff00000000", EBADMSG),
    ],
)
def test_escapes(card, escape, tags, status):
    domain = dataclasses.replace(DIF, escape=escape)
    key, _ = card.signed(A + b"no" + bytes.fromhex(tags), memory=domain)
    assert card.fetch(key, 512, status) == A


def test_a_signature_can_be_taken_off_and_is_for_one_copy_at_a_time(card):
    key, start = card.signed(DIF.sign(A), memory=DIF)
    copy = (card.whole, card.place(512), key, 0, 512)
    assert card.burst(copy, copy) == 1 and card.poll(1) == [0]
    card.configure(key, [(card.whole, start, 520)])
    assert card.fetch(key, 520) == DIF.sign(A)


def test_an_error_on_an_abandoned_queue_does_not_silence_the_key(card):
    key, _ = card.signed(A + b"junk", memory=Domain(CRC32))
    queue, target = card.call("queue", 0)[0], card.place(512)
    card.call("burst", queue, 1, card.whole, target, key, 0, 512)
    while card.read(target, 512) != A:
        card.call("info", key)
    card.call("destroy_queue", queue)
    card.fetch(key, 512, EBADMSG)


def test_refusals(card):
    for size, signature, words in [
        (512, {"wire": Domain(CRC32, 1024)}, "blocks of 1024"),
        (512, {"wire": Domain(9)}, "unknown"),
        (512, {"wire": Domain(CRC32, ref_tag=1)}, "not T10-DIF"),
        (512, {"memory": DIF}, "multiple of 520"),
        (520, {"memory": DIF, "wire": Domain(CRC32, 4096)}, "multiple of 4096"),
        (520, {"memory": DIF, "wire": Domain(CRC64), "copy": 0}, "copy mask needs"),
    ]:
        with pytest.raises(Refused, match="EINVAL.*" + words):
            card.signed(size, **signature)
    with pytest.raises(Refused, match="within 1 GiB"):
        large = card.configure(card.create(8), [(card.whole, 0, MEMORY)] * 8)
        card.post_layout(card.create(8, True), [(large, 0, 8 * MEMORY)] * 8, wire=DIF)
    key, _ = card.signed(DIF.sign(A * 2), memory=DIF, wire=DIF)
    for offset, length in [(520, 520), (0, 512), (0, 600)]:
        assert card.copy(card.whole, 0, key, offset, length) == EINVAL
        assert "whole blocks from offset 0" in card.message
    with pytest.raises(Refused, match="no signature to check"):
        card.check(card.whole)


def test_the_example_finds_a_flipped_bit(folder):
    data = random.Random(3).randbytes(5000)
    (folder / "plain").write_bytes(data)

    def example(*arguments):
        return run(SIM, nics(""), "--", BUILD / "example-protect", "--", *arguments, cwd=folder)

    assert "is the input too" in example("protect", "plain", "./plain").stderr
    assert (folder / "plain").read_bytes() == data
    assert example("protect", "plain", "signed").returncode == 0
    signed = bytearray((folder / "signed").read_bytes())
    assert signed == Domain(DIF_CRC, remap=True).sign(data.ljust(5120, b"\0"))
    assert example("verify", "signed").stdout == "10 blocks are good\n"
    signed[3 * 520 + 77] ^= 0x10
    (folder / "signed").write_bytes(signed)
    done = example("verify", "signed")
    assert done.returncode == 1 and "block 3" in done.stdout and "bit 4 of byte 1637" in done.stdout
