"""Where the lab keeps what is slow to make, and how several runs share it."""
import fcntl
import hashlib
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Callable, Iterator

LAB = Path(__file__).resolve().parent.parent
CHECKOUT = LAB.parent.parent
BUILD = CHECKOUT / "build"
CACHE = Path(os.environ.get("SEP_LAB_CACHE") or BUILD / "lab").resolve()

# mke2fs and depmod are not on an ordinary user's PATH.
os.environ["PATH"] += ":/usr/sbin:/sbin"


class LabError(Exception):
    """The lab itself failed, as opposed to the command that it ran."""


def tool(*command: Any, **options: Any) -> str:
    """Runs a program on the host and returns its output, which a failure quotes."""
    try:
        done = subprocess.run([str(word) for word in command], stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, text=True, errors="replace", **options)
    except FileNotFoundError:
        raise LabError(f"{command[0]} is missing; install the packages in .ci/packages/") from None
    if done.returncode:
        raise LabError(f"{command[0]} failed:\n{done.stdout[-20000:]}")
    return done.stdout


def make(*arguments: object, directory: Path = CHECKOUT) -> str:
    """Apart from any make that started this program, whose jobs and variables do not apply."""
    return tool("env", "-u", "MAKEFLAGS", "make", "-s", f"-j{os.cpu_count()}", "-C", directory,
                *arguments)


def digest(*inputs: object) -> str:
    """A short name for these values; a path stands for the file's content."""
    hashed = hashlib.sha256()
    for item in inputs:
        hashed.update(item.read_bytes() if isinstance(item, Path) else repr(item).encode())
    return hashed.hexdigest()[:12]


@contextmanager
def locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """The cache's directory of this name. `fill` makes it once; nobody sees it half made."""
    final = CACHE / name
    if not final.exists():
        with locked(final):
            if not final.exists():
                partial = CACHE / f"{name}.partial"
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                fill(partial)
                partial.rename(final)
    return final
