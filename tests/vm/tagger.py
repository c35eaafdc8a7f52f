"""tagger.py PARENT NAME TYPE ID: a VLAN interface in user space, as a host may lack the kernel's.

Makes the TAP interface NAME, prints a line, and relays until stdin ends. Of PARENT's frames, only
those with this very tag get through.
"""

import fcntl
import os
import select
import socket
import struct
import sys

TUNSETIFF, TAP_WITHOUT_INFO = 0x400454CA, 0x1002
SOL_PACKET, PACKET_AUXDATA, SO_RCVBUFFORCE, EVERY_TYPE = 263, 8, 33, 3
AUXDATA = struct.Struct("16xHH")


def relay(parent, name, tag_type, tag_id):
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), TAP_WITHOUT_INFO))
    wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    wire.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
    wire.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20)
    wire.bind((parent, EVERY_TYPE))
    print("ready", flush=True)
    while sys.stdin not in (ready := select.select([sys.stdin, tap, wire], [], [])[0]):
        if tap in ready:
            frame = os.read(tap, 65536)
            wire.send(frame[:12] + struct.pack("!HH", tag_type, tag_id) + frame[12:])
        if wire in ready:
            # The kernel has taken the tag out of the frame, and hands it over beside it.
            frame, [(_, _, beside)], _, _ = wire.recvmsg(65536, 64)
            if AUXDATA.unpack(beside) == (tag_id, tag_type):
                os.write(tap, frame)


if __name__ == "__main__":
    relay(sys.argv[1], sys.argv[2], int(sys.argv[3], 0), int(sys.argv[4]))
