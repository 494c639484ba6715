"""Runs a program in the same surroundings each time, and observes all that it leaves."""
import contextlib
import fnmatch
import hashlib
import os
import random
import re
import shlex
import shutil
import socket
import subprocess
import time
from collections import namedtuple
from functools import cache
from pathlib import Path

from sep import ROOT, RUNTIMES, SEPCTL, run, wait_until

HANG_SECONDS = 120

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


@contextlib.contextmanager
def control_group():
    """
    It has no controllers. Its account of CPU time is exact, where wait() leaves out orphans and
    the last moments of every process.
    """
    mount = run("findmnt", "-fnt", "cgroup2", "-o", "TARGET").stdout.strip()
    own = Path("/proc/self/cgroup").read_text().split("0::")[1].strip()
    group = Path(f"{mount}{own}/sep-field-{os.getpid()}")
    group.mkdir()
    try:
        yield group
    finally:
        (group / "cgroup.kill").write_text("1")
        wait_until(lambda: is_empty(group))
        group.rmdir()


def is_empty(group):
    return "populated 0" in (group / "cgroup.events").read_text()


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
        shutil.copytree(Path(__file__).parent / "inputs", self.now / "work")
        (self.now / "work/words.txt").write_text(words())
        (self.now / "home/.cache").mkdir(parents=True)
        (self.now / "tmp").mkdir()
        (self.now / "tmp").chmod(0o1777)
        run("bash", "-ec", program.setup, cwd=self.now / "work", env=self.environment)
        self.now.rename(self.prepared)

    def _entrance(self, group):
        """A shell line that runs its arguments in the group, and with now/tmp as their /tmp."""
        kept = [shlex.quote(str(path)) for path in (ROOT, RUNTIMES, Path(SEPCTL).parent)
                if path.is_relative_to("/tmp")]
        mounts = [f"mount --bind -o X-mount.mkdir {path} {self.now}{path}" for path in kept]
        return "; ".join([*mounts, f"mount --rbind {self.now}/tmp /tmp",
                          f"echo $$ > {group}/cgroup.procs", "read ran _ < /proc/$$/schedstat",
                          f"echo $ran > {self.directory}/ran", 'exec "$@"'])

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
        with output.open("w") as stdout, errors.open("w") as stderr, control_group() as group:
            child = subprocess.Popen(
                ["unshare", "-m", "sh", "-ec", self._entrance(group), "sh",
                 *map(str, profiler), *self.program.words],
                cwd=self.now / "work", env={**self.environment, "PORT": str(free_port())},
                stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True)
            wait_until(lambda: os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
                       and is_empty(group), HANG_SECONDS)
            own = time.clock_gettime(~child.pid << 3 | 2)  # the process's CPU clock
            own -= int((self.directory / "ran").read_text()) / 1e9
            used = int(re.search(r"usage_usec (\d+)", (group / "cpu.stat").read_text())[1]) / 1e6
            child.wait()
        # sepctl's own messages share the standard error.
        said = re.sub("sepctl: .*\n", "", errors.read_text(errors="replace"))
        behaviour = Behaviour(child.returncode, output.read_text(errors="replace"), said,
                              self._files())
        return Observation(behaviour, own, used - own)
