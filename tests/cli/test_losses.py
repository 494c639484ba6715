"""The collector keeps up with its buffers, and counts truly what it loses when it cannot."""
import os
from pathlib import Path

import pytest

from sep import PROGRAMS, SEPCTL, build, needs_root, record, report, run

pytestmark = needs_root

# Freeing a file waits, as on a busy disk, until the command has ended.
SLOW_DISK = r"""
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
static void free_file(const char *path)
{
    for (int i = 0; i < 3000 && strstr(path, "r.sep") && !access(path, F_OK) &&
                    access("ended", F_OK); i++)
        usleep(10000);
}
int rename(const char *from, const char *to)
{
    free_file(to);
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
int unlink(const char *path)
{
    free_file(path);
    return unlinkat(AT_FDCWD, path, 0);
}"""

SWITCHER = r"""
#include <unistd.h>
int main(void)
{
    int there[2], back[2];
    char byte = 0;
    if (pipe(there) || pipe(back))
        return 1;
    int child = !fork();
    for (int i = 0; i < 20000; i++)
        if (child ? read(there[0], &byte, 1) < 1 || write(back[1], &byte, 1) < 1
                  : write(there[1], &byte, 1) < 1 || read(back[0], &byte, 1) < 1)
            return 1;
}"""


def test_replacing_a_recording_on_a_busy_disk_loses_no_samples():
    disk = build("disk.so", "-shared", "-fPIC", source=SLOW_DISK)
    build("loads", PROGRAMS / "loads.c")
    Path("r.sep").write_text("earlier")
    run("env", f"LD_PRELOAD={disk.resolve()}", "ASAN_OPTIONS=verify_asan_link_order=0", SEPCTL,
        "record", "--source", "timer", "-g", "-F", 3000, "--force", "-o", "r.sep", "--",
        "taskset", "-c", min(os.sched_getaffinity(0)), "sh", "-c", "./loads spin 0.6; : >ended")
    assert report("r.sep")["lost"] == 0
    assert list(Path().glob("r.sep*")) == [Path("r.sep")]


@pytest.mark.statistical
def test_lost_switches_are_not_counted_as_samples():
    build("switcher", source=SWITCHER)
    cpu = min(os.sched_getaffinity(0))
    result = report(record("r.sep", "taskset", "-c", cpu, "sh", "-c",
                           "kill -STOP $PPID; ./switcher; kill -CONT $PPID", frequency=12000,
                           options=["--source", "timer", "-C", cpu, "--buffer-size", "16k"]))
    assert 0 < result["lost"] < 1.2 * 12000 * result["recordings"][0]["duration"] / 1e9
