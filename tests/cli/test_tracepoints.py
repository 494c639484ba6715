"""Sampling and counting the kernel's tracepoints."""
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from sep import SEPCTL, build, needs_root, report, run, samples, sepctl

pytestmark = needs_root
CALLS = """
#include <unistd.h>
#define CALLER(name, times) \\
    __attribute__((noinline)) void name(void) { for (int i = 0; i < times; i++) getppid(); }
CALLER(seldom, 100) CALLER(often, 300)
int main(void) { seldom(); often(); for (int i = 0; i < 5; i++) usleep(1000); }
"""
EVENT = "syscalls:sys_enter_getppid"


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    return build(tmp_path_factory.mktemp("calls") / "calls", source=CALLS)


@pytest.fixture
def bystander(calls):
    with subprocess.Popen(["sh", "-c", f"while {calls}; do :; done"]) as process:
        yield
        process.kill()


def test_every_hit_is_a_sample_with_its_callers(calls, bystander):
    sepctl("record", "-g", "-e", EVENT.upper(), calls)
    result = report(by="stack")
    assert (result["samples"], result["lost"], result["attribution"]) == (400, 0, "exact")
    assert [samples(result, stack=lambda stack: name in stack)
            for name in ("seldom", "often")] == [100, 300]


def test_the_schedulers_beside_the_timer(calls):
    sepctl("record", "-g", "-e", "sched:sched_switch,sched:sched_stat_runtime,cpu-clock", calls)
    switches = report("--event", "sched:sched_switch", by="stack")
    assert samples(switches, stack=lambda stack: any("usleep" in name for name in stack)) >= 5
    ran = report("--event", "*runtime")["events"][0]
    assert ran["samples"] < 1000 < 100_000 < ran["weight"]


@pytest.mark.statistical
def test_a_period_thins_them_out(calls):
    sepctl("record", "-c", 10, "-e", EVENT, calls)
    event = report()["events"][0]
    assert event["weight"] == 10 * event["samples"] == pytest.approx(400, abs=20)


def test_a_pattern_is_counted_as_each_that_fits(calls, bystander):
    rows = json.loads(sepctl("stat", "--format", "json", "-e", "syscalls:sys_*_getppid",
                             calls).stdout)["rows"]
    assert {row["event"]: row["count"] for row in rows} == \
        {EVENT: 400, "syscalls:sys_exit_getppid": 400}


def test_they_are_listed_on_request():
    for pattern in ("tracepoint", "syscalls:*", "enter_getppid"):
        assert EVENT in sepctl("list", pattern).stdout
    assert EVENT not in sepctl("list").stdout
    assert f"did you mean {EVENT}" in sepctl("stat", "-e", EVENT + "x", "true", status=2).stderr
    assert "leave out --source" in sepctl("record", "--source", "driver", "-e", EVENT, "true",
                                          status=2).stderr


def test_tracefs_need_not_be_mounted(calls):
    script = f"mount -t tmpfs none /sys/kernel/tracing; {SEPCTL} stat -x, -e {EVENT} {calls}"
    assert run("unshare", "--mount", "sh", "-ec", script).stderr.startswith("400,")


def test_without_rights_they_are_refused_and_not_counted_as_none():
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o777)
        tool = shutil.copy(SEPCTL, directory)
        for command in ("stat", "record"):
            result = run(tool, command, "-e", "sched:sched_switch", "true", user=65534, group=65534,
                         extra_groups=[], cwd=directory, status=None)
            assert result.returncode and "sudo" in result.stderr
