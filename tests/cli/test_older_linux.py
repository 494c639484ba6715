"""With only the system calls of Linux 4.18, which RHEL 8 has."""
import os
import subprocess
import threading
from pathlib import Path

import pytest

from runtimes import SOURCES, running
from sep import PROGRAMS, SEPCTL, build, report, run, samples, sepctl, wait_until


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return [build(tmp_path_factory.mktemp("old") / "old", PROGRAMS / "as_old_linux.c"), SEPCTL]


def test_a_collection_ends_with_its_process_though_nobody_has_waited_for_it(old, phases):
    with subprocess.Popen([phases, "600"]) as child:
        try:
            run(*old, "start", "-F", 5000, "-o", "r.sep", "-p", child.pid)
            assert "r.sep" in sepctl("status").stdout
        finally:
            child.kill()
        wait_until(lambda: "r.sep" not in sepctl("status", status=None).stdout)
    assert report("r.sep")["complete"]


def test_what_is_no_process_is_refused(old):
    done = threading.Event()
    thread = threading.Thread(target=done.wait, daemon=True)
    thread.start()
    assert "-t a thread" in run(*old, "record", "-p", thread.native_id, status=1).stderr
    done.set()
    assert "no process" in run(*old, "record", "-p", 4194303, status=1).stderr


def test_the_collector_keeps_none_of_its_callers_descriptors(old, phases):
    ours, theirs = os.pipe2(os.O_NONBLOCK)
    with subprocess.Popen([phases, "600"]) as child:
        try:
            run(*old, "start", "-o", "r.sep", "-p", child.pid, pass_fds=[theirs])
            os.close(theirs)
            assert os.read(ours, 1) == b""
            sepctl("stop")
        finally:
            child.kill()
            os.close(ours)


def test_jit_code_is_named(old):
    with running(build("./toy", SOURCES / "toy.c").resolve(),
                 *"quiet 0 wait run 0 60".split()) as child:
        path = Path(f"/tmp/perf-{child.pid}.map")
        try:
            path.write_text("20000000 a planted\n")
            child.stdin.close()
            run(*old, "record", "-F", 5000, "-o", "r.sep", "-p", child.pid, "-d", 0.3)
        finally:
            path.unlink()
    result = report("r.sep")
    assert samples(result, function="planted") == samples(result, module="[jit]") > 0
