"""The far end of a card's TAP wire, for sending and receiving exact frames."""

import select
import socket
import struct
import sys

from programs import check

# Runs in the namespace, and hands a packet socket back.
OPEN = """
import socket, sys
EVERY_TYPE, SO_RCVBUFFORCE = 3, 33
wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
wire.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
wire.bind((sys.argv[1], EVERY_TYPE))
socket.send_fds(socket.socket(fileno=int(sys.argv[2])), [b"."], [wire.fileno()])
"""
SOL_PACKET, PACKET_AUXDATA, VLAN_IS_VALID = 263, 8, 0x10


class Cable:
    """`prefix` enters the interface's namespace."""

    def __init__(self, prefix, name):
        check(prefix, "ip", "link", "set", name, "mtu", 9500, "txqueuelen", 10000, "up")
        here, there = socket.socketpair()
        with here, there:
            check(prefix, sys.executable, "-c", OPEN, name, there.fileno(),
                  pass_fds=[there.fileno()])
            self.socket = socket.socket(fileno=socket.recv_fds(here, 1, 1)[1][0])
        self.socket.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)

    def send(self, frames):
        for frame in frames:
            self.socket.send(frame)

    def take(self, patience=0):
        """The frames that the card has sent since the last call. May wait for the first."""
        frames = []
        while select.select([self.socket], [], [], 0 if frames else patience)[0]:
            frame, [(_, _, beside)], _, _ = self.socket.recvmsg(65536, 64)
            # The kernel takes a tag out of the frame, and hands it over beside it.
            status, tag, tag_type = struct.unpack("I12xHH", beside)
            if status & VLAN_IS_VALID:
                frame = frame[:12] + struct.pack("!HH", tag_type, tag) + frame[12:]
            frames.append(frame)
        return frames
