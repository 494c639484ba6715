"""Passes for a busy .NET, and never ends the trace that it is asked for."""
import ctypes
import mmap
import os
import select
import socket
import struct
import time

SPIN = b"\xb9\0\0\0\1\xff\xc9\x75\xfc\xc3"  # counts ecx down from 2^24

with open("libcoreclr.so", "w+b", buffering=0) as library:
    library.write(b"\0")
    mapped = mmap.mmap(library.fileno(), 1, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC)
code = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
code.write(SPIN)
spin = ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(code)))

listener = socket.socket(socket.AF_UNIX)
listener.bind(f"dotnet-diagnostic-{os.getpid()}-1-socket")
listener.listen()
print("ready", flush=True)
while not select.select([listener], [], [], 0)[0]:
    spin()
stream = listener.accept()[0]
stream.send(struct.pack("<14sHHHQ", b"DOTNET_IPC_V1", 28, 0xff, 0, 1))
open("asked", "w").close()
while stream.send(b"N"):
    time.sleep(0.5)
