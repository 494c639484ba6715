"""Writes a perf.data, in pipe form, for what the perf at hand cannot record."""
import os
import struct
from pathlib import Path

IP, TID, TIME, CALLCHAIN, CPU, PERIOD, DATA_SOURCE = 1, 2, 4, 0x20, 0x80, 0x100, 0x8000
KERNEL, USER, HYPERVISOR, GUEST_KERNEL, GUEST_USER = range(1, 6)
CONTEXT_KERNEL, CONTEXT_USER, CONTEXT_GUEST_USER = (2**64 - n for n in (128, 512, 2560))
PID = 77


def padded(text):
    return os.fsencode(text).ljust(len(text) // 8 * 8 + 8, b"\0")


def record(kind, body, misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def event(fields=IP | TID | TIME | PERIOD, frequency=0, branches=0):
    """The header and one event: cycles, at a period of 1,000 or at a frequency."""
    attributes = struct.pack("<IIQQQQQ24xQ", 0, 80, 0, frequency or 1000, fields, 0,
                             bool(frequency) << 10, branches)
    return b"PERFILE2" + struct.pack("<Q", 16) + record(64, attributes.ljust(88, b"\0"))


def architecture(name):
    return record(80, struct.pack("<QI", 6, len(padded(name))) + padded(name) + bytes(4))


def build_id(path, digits, mode):
    return record(67, struct.pack("<i24s", -1, bytes.fromhex(digits)) + padded(path), mode)


def mapping(path, start, size, offset=0, pid=PID, mode=USER):
    return record(1, struct.pack("<iiQQQ", pid, pid, start, size, offset) + padded(path), mode)


def sample(ip, *rest, mode=USER):
    """With the default fields of event(), and then `rest`."""
    return record(9, struct.pack(f"<QIIQQ{len(rest)}Q", ip, PID, PID, 10**9, 1000, *rest), mode)


def write(*parts):
    Path("made.data").write_bytes(b"".join(parts))
    return "made.data"
