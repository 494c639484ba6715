"""The host's end of the conversation with agent/agent.c."""
import os
import socket
import struct
from typing import Callable, Sequence

from .cache import LabError

Sink = Callable[[bytes], object]
HEADER = struct.Struct("<II")
REQUEST, OUTPUT, ERRORS, STATUS = range(4)


class Agent:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel

    def _receive(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            more = self._channel.recv(size - len(data))
            if not more:
                raise LabError("the guest stopped")
            data += more
        return data

    def wait(self, output: Sink, errors: Sink, timeout: float | None) -> int:
        """The next exit status. `timeout` bounds each silence, in seconds."""
        self._channel.settimeout(timeout)
        while True:
            kind, size = HEADER.unpack(self._receive(HEADER.size))
            data = self._receive(size)
            if kind == STATUS:
                return int.from_bytes(data, "little")
            (output if kind == OUTPUT else errors)(data)

    def start(self, words: Sequence[object], directory: object) -> None:
        request = b"".join(os.fsencode(str(word)) + b"\0" for word in [directory, *words])
        self._channel.sendall(HEADER.pack(REQUEST, len(request)) + request)
