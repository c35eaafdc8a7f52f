"""Capture files of many frames, which scapy would be too slow for."""

import random
import struct

MICROSECONDS, NANOSECONDS, ETHERNET = 0xA1B2C3D4, 0xA1B23C4D, 1


def write_pcap(path, frames, order="<", magic=MICROSECONDS, link_type=ETHERNET):
    with open(path, "wb") as file:
        file.write(struct.pack(order + "IHHiIII", magic, 2, 4, 0, 0, 65535, link_type))
        for frame in frames:
            file.write(struct.pack(order + "4I", 0, 0, len(frame), len(frame)) + frame)
    return path


def block(kind, body, order="<"):
    """One block of pcapng. The next four functions make its usual kinds."""
    body += bytes(-len(body) % 4)
    length = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + length + body + length


def option(code, value, order="<"):
    return struct.pack(order + "HH", code, len(value)) + value + bytes(-len(value) % 4)


def section(order="<"):
    return block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order)


def interface(snap=0, link_type=ETHERNET, options=b"", order="<"):
    return block(1, struct.pack(order + "HHI", link_type, 0, snap) + options, order)


def packet(frame, index=0, ticks=0, length=None, options=b"", order="<"):
    head = struct.pack(order + "5I", index, ticks >> 32, ticks & 0xFFFFFFFF, len(frame),
                       length or len(frame))
    return block(6, head + frame + bytes(-len(frame) % 4) + options, order)


def read_pcap(path, growing=False):
    """Of a file that is still growing, it gives only the frames that are whole so far."""
    data = b"" if growing and not path.exists() else path.read_bytes()
    if growing and len(data) < 24:
        return []
    assert struct.unpack_from("=I", data)[0] in (MICROSECONDS, NANOSECONDS)
    frames, at = [], 24
    while at + 15 * growing < len(data):
        (length,) = struct.unpack_from("=I", data, at + 8)
        at += 16 + length
        if growing and at > len(data):
            break
        frames.append(data[at - length:at])
    return frames


def random_frames(count, destination=b"\x02\x00\x00\x00\x77\x01", seed=1):
    """Seeded frames of 60 to 1514 bytes, each with its own number."""
    chance = random.Random(seed)
    noise = chance.randbytes(4096)
    types = [b"\x08\x00", b"\x86\xdd", b"\x08\x06", b"\x81\x00", b"\x88\xb5"]
    frames = []
    for number in range(count):
        length = (60, 1514)[number] if number < 2 else chance.randint(60, 1514)
        start = chance.randrange(2048)
        head = destination + b"\x02\xaa" + number.to_bytes(4, "big") + chance.choice(types)
        frames.append(head + noise[start:start + length - len(head)])
    return frames


def assert_same_frames(actual, expected):
    """Names the first difference, and spares the reader two long lists."""
    first = next((i for i, (a, b) in enumerate(zip(actual, expected)) if a != b), None)
    assert first is None, f"frame {first}: {actual[first].hex()} != {expected[first].hex()}"
    assert len(actual) == len(expected)
