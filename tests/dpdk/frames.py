"""Traffic for testpmd, and what scapy says that each of its modes must make of it."""

import random

from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

MACS = [f"02:00:00:00:aa:0{port}" for port in range(4)]


def traffic(count, longest=1514, seed=1, destination=MACS[0]):
    """TCP and UDP over both IPs, each frame a flow of its own, with checksums that are wrong."""
    chance, frames = random.Random(seed), []
    for number in range(count):
        network = (IP(src=f"10.0.{number % 251}.1", dst="10.9.9.9", chksum=1) if number & 1
                   else IPv6(src=f"2001:db8::{number:x}", dst="2001:db8:9::9"))
        transport = (TCP if number & 2 else UDP)(sport=20000 + number, dport=9, chksum=1)
        head = Ether(dst=destination, src="02:00:00:00:bb:01") / network / transport
        length = {0: longest, 1: 60}.get(number) or chance.randint(80, longest)
        frames.append(bytes(head / chance.randbytes(length - len(head))))
    return frames


def forwarded(mode, frame, port):
    """As it leaves `port`. The modes mac and csum send to testpmd's default peer."""
    packet = Ether(frame)
    if mode == "macswap":
        packet.src, packet.dst = packet.dst, packet.src
    if mode in ("mac", "csum"):
        packet.src, packet.dst = MACS[port], f"02:00:00:00:00:0{port}"
    if mode == "csum":
        del packet[2].chksum
        if IP in packet:
            del packet[IP].chksum
    return bytes(packet)


def toeplitz(key, frame, with_ports):
    """The hash of Microsoft's RSS specification, for a frame of traffic()."""
    addresses, ports = (26, 34) if Ether(frame).type == 0x0800 else (22, 54)
    data = frame[addresses:ports + 4 * with_ports]
    bits, number, window, result = 8 * len(data), int.from_bytes(data), int.from_bytes(key), 0
    for bit in range(bits):
        if number >> (bits - 1 - bit) & 1:
            result ^= window >> (8 * len(key) - 32 - bit) & 0xFFFFFFFF
    return result
