"""Runs a program in the same surroundings each time, and observes all that it leaves."""
import contextlib
import ctypes
import fnmatch
import hashlib
import os
import random
import resource
import select
import shlex
import shutil
import signal
import socket
import subprocess
import time
from collections import namedtuple
from functools import cache
from pathlib import Path

from runtimes import INSTALLED
from sep import ROOT, SEPCTL, run

HANG_SECONDS = 120
PR_SET_CHILD_SUBREAPER = 36

Behaviour = namedtuple("Behaviour", "status output errors files")
# CPU seconds by the kernel's account: of the first process itself, and of all its descendants.
Observation = namedtuple("Observation", "behaviour own_cpu descendants_cpu")


@cache
def words():
    """Four megabytes of text, whose words are about as unevenly used as a language's."""
    chance = random.Random(1)
    known = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 9))) for _ in range(20000)]
    used = chance.choices(known, [1 / rank for rank in range(1, len(known) + 1)], k=640_000)
    return "".join(" ".join(used[at:at + 8]) + "\n" for at in range(0, len(used), 8))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def reaped_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def reap_orphans(deadline):
    with contextlib.suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.005)
        raise TimeoutError("a process outlived the command")


class Stage:
    """Under `directory`, now/ has the working directory, the home directory and /tmp of a run."""

    def __init__(self, program, directory):
        self.program, self.directory = program, directory
        self.now, self.prepared = directory / "now", directory / "prepared"
        self.environment = {
            "PATH": os.environ["PATH"], "HOME": f"{self.now}/home", "LANG": "C.UTF-8",
            "XDG_CACHE_HOME": f"{self.now}/home/.cache", "PYTHONDONTWRITEBYTECODE": "1",
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", f"{Path.home()}/.rustup"),
            "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}
        # Orphans then come to this process, so their time is counted and none is left unseen.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        shutil.copytree(Path(__file__).parent / "inputs", self.now / "work")
        (self.now / "work/words.txt").write_text(words())
        (self.now / "home/.cache").mkdir(parents=True)
        (self.now / "tmp").mkdir()
        (self.now / "tmp").chmod(0o1777)
        run("bash", "-ec", program.setup, cwd=self.now / "work", env=self.environment)
        self.now.rename(self.prepared)

    def _private_tmp(self):
        """A shell line that makes now/tmp the /tmp of its command, with our own files in place."""
        kept = [shlex.quote(str(path)) for path in (ROOT, INSTALLED, Path(SEPCTL).parent)
                if path.is_relative_to("/tmp")]
        mounts = [f"mount --bind -o X-mount.mkdir {path} {self.now}{path}" for path in kept]
        return "; ".join([*mounts, f"mount --rbind {self.now}/tmp /tmp", 'exec "$@"'])

    def _files(self):
        found = {}
        for path in self.now.rglob("*"):
            name = str(path.relative_to(self.now))
            if any(fnmatch.fnmatch(name, pattern)
                   for pattern in ("home/.cache/sep", "home/.cache/sep/*", *self.program.varying)):
                continue
            found[name] = (oct(path.lstat().st_mode),
                           path.is_file() and hashlib.sha1(path.read_bytes()).hexdigest())
        return found

    def observe(self, *profiler):
        """One run from the prepared files, and so with an empty cache, behind those words."""
        shutil.rmtree(self.now, ignore_errors=True)
        run("cp", "-a", self.prepared, self.now)
        output, errors = self.directory / "output", self.directory / "errors"
        with output.open("w") as stdout, errors.open("w") as stderr:
            child = subprocess.Popen(
                ["unshare", "-m", "sh", "-ec", self._private_tmp(), "sh",
                 *map(str, profiler), *self.program.words],
                cwd=self.now / "work", env={**self.environment, "PORT": str(free_port())},
                stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True)
        before, deadline = reaped_cpu(), time.monotonic() + HANG_SECONDS
        try:
            with open(os.pidfd_open(child.pid)) as ended:
                if not select.select([ended], [], [], HANG_SECONDS)[0]:
                    raise TimeoutError(f"still running after {HANG_SECONDS} s")
            own = time.clock_gettime(~child.pid << 3 | 2)  # the process's CPU clock
            child.wait()
            reap_orphans(deadline)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
        behaviour = Behaviour(child.returncode, output.read_text(errors="replace"),
                              errors.read_text(errors="replace"), self._files())
        return Observation(behaviour, own, reaped_cpu() - before - own)
