"""Event names, `sepctl events`, `sepctl stat`, and command lines written for Intel's sep."""
import csv
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from pytest import approx

import sep
from sep import needs_root, sepctl

# libpfm4's own switch, which makes it answer for another processor.
ICE_LAKE = {**os.environ, "LIBPFM_FORCE_PMU": "icx"}
TOUCH = r"""
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
int main(int argc, char **argv)
{
    long pages = atol(argv[1]);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    char *memory = mmap(0, pages * 4096 + 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long i = 0; i < pages; i++)
        memory[i * 4096] = 1;
}
"""


@pytest.fixture(scope="module")
def touch(tmp_path_factory):
    """Takes argv[1] page faults, and the few dozen of any program."""
    return sep.build(tmp_path_factory.mktemp("touch") / "touch", source=TOUCH)


def listed(*arguments, **options):
    return json.loads(sepctl("events", "--format", "json", *arguments, **options).stdout)["rows"]


def encoding(*arguments, **options):
    (row,) = listed(*arguments, **options)
    return tuple(int(row["encodings"][0][part], 16) for part in ("code", "extra"))


def stat(*arguments, **options):
    return json.loads(sepctl("stat", "--format", "json", *arguments, **options).stdout)


@pytest.mark.parametrize("typed, code, extra", [
    ("INST_RETIRED.ANY:SA=2000003", 0xc0, 0),
    (' "Mem_Load_Retired.L1_Miss":USR=YES:OS=NO ', 0x08d1, 0),
    ("UOPS_ISSUED:ANY:c=1:i", 0x180010e, 0),
    ("uops_issued.any:CMASK=2:edge=yes", 0x204010e, 0),
    ("MEM_TRANS_RETIRED.LOAD_LATENCY_GT_32", 0x01cd, 32),
    ("OCR.DEMAND_DATA_RD.L3_HIT", 0x01b7, 0x3f803c0001),
    ("TOPDOWN.BACKEND_BOUND_SLOTS", 0x02a4, 0),
    ("MEM_LOAD_MISC_RETIRED.UC", 0x04d4, 0),
    ("cpu/event=0xc4, umask=0x20,inv,cmask=3/k", 0x38020c4, 0),
    ("cpu/instructions,cmask=1/", 0x10000c0, 0),
    ("r5301C2", 0x01c2, 0),
])
def test_spellings(typed, code, extra):
    assert encoding("--processor", "GenuineIntel-6-6A", typed) == (code, extra)


@pytest.mark.parametrize("typed, code", [("icx::MEM_LOAD_RETIRED:L1_MISS:u", 0x08d1),
                                         ("UNHALTED_CORE_CYCLES", 0x3c),
                                         ("MEM_LOAD_MISC_RETIRED", 0x04d4)])
def test_libpfms_spellings(typed, code):
    assert encoding(typed, env=ICE_LAKE) == (code, 0)


@pytest.mark.parametrize("typed, said", [
    ("cyles", "did you mean cycles?"),
    ("branch_misses", "did you mean branch-misses?"),
    ("MEM_LOAD_RETIRED.L1_MIS", "mem_load_retired.l1_miss"),
    ("mem_load_retired", "did you mean mem_load_retired."),
    ("zzzzzzzz", "there is no event 'zzzzzzzz'.\n"),
    ("cycles:z", "no event modifier ':z'"),
    ("cycles:sa=0", "sa="),
    ("cycles:usr=no:os=no", "neither user nor kernel"),
    ("cpu/event=0xc4,cmask=256/", "does not fit in cmask"),
    ("cpu/event=0xc4", "unfinished"),
    ("cpu/sa=5/", "selects no event"),
    ("nothing/event=1/", "no PMU 'nothing'"),
    ("page-faults:cmask=1", "no field cmask"),
    ("{cycles,instructions}", "braces"),
    ("sched:nothing", "tracepoint"),
    ("nothing:*", "tracepoint"),
    (" , ", "empty"),
    (":", "there is no event"),
    ("x" * 600, "at most 512"),
])
def test_a_wrong_event_is_refused_with_help(typed, said):
    assert said in sepctl("stat", "-e", typed, "true", status=2, env=ICE_LAKE).stderr


def test_listing_and_explaining():
    everything = sepctl("events", env=ICE_LAKE).stdout
    assert all(name in everything for name in ("topdown", "page-faults", "l1d.replacement"))
    names = [row["name"] for row in listed("MEM_LOAD_RETIRED.*", env=ICE_LAKE)]
    assert len(names) > 5 and all(name.startswith("mem_load_retired.") for name in names)
    assert "code 0xc0, on any general counter" in sepctl("events", "instructions").stdout
    rows = csv.DictReader(sepctl("events", "--format", "csv", "faults").stdout.splitlines())
    assert [row["summary"] for row in rows] == ["The same as page-faults"]


def test_libpfm_is_loaded_only_for_its_own_names():
    def loads(event):
        return "libpfm" in sepctl("stat", "-e", event, "true", status=None,
                                  env={**os.environ, "LD_DEBUG": "files"}).stderr
    assert not loads("cycles,INST_RETIRED.ANY,cs") and loads("unhalted_core_cycles")


def test_event_files():
    cpu = dict(re.findall(r"^(vendor_id|cpu family|model)\s*: (.*)",
                          Path("/proc/cpuinfo").read_text(), re.M))
    this = f"{cpu['vendor_id']}-{cpu['cpu family']}-{int(cpu['model']):X}"
    events = [{"EventName": "NEW.THING", "EventCode": "0x2A,0x2B", "UMask": "0x01", "Invert": "1",
               "CounterMask": "10", "MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x3F00000001",
               "Counter": "1,2", "BriefDescription": "Counts \x1b[31mthings"},
              {"EventName": "OUTSIDE.THING", "EventCode": "0x01", "Unit": "CHA"},
              {"MetricName": "m"}]
    for name in ("intel/NEW", "intel/OLD", "kernel/new"):
        Path(name).mkdir(parents=True)
    Path("intel/NEW/core.json").write_text(json.dumps({"Header": {}, "Events": events}))
    Path("intel/OLD/core.json").write_text("[")
    Path("intel/mapfile.csv").write_text(
        f"Family-model,Version,Filename,EventType\r\n{this}0,V1,/OLD/core.json,core,,\r\n"
        f"{this},V1,/OLD/core.json,uncore,,\r\n{this}-[0-9A-F],V1,/NEW/core.json,core,,\r\n")
    Path("kernel/new/cache.json").write_text(json.dumps(events))
    Path("kernel/mapfile.csv").write_text(f"({this}|other),v1,new,core\n")
    for directory in ("intel", "kernel", "kernel/new"):
        assert encoding("--event-files", directory, "New.Thing") == (0xa80012a, 0x3f00000001)
    text = sepctl("events", ".thing", env={**os.environ, "SEP_EVENT_FILES": "kernel"}).stdout
    assert "counter 1, 2" in text and "outside" not in text and "\x1b" not in text
    for directory, said in (("intel/OLD", "core.json is not an event file: line 1"),
                            ("absent", "cannot read"), (".", "no events for this processor")):
        assert said in sepctl("stat", "--event-files", directory, "true", status=1).stderr


def test_an_event_file_that_was_saved_on_windows():
    text = json.dumps([{"EventName": "NEW.THING", "EventCode": "0x2A", "UMask": "0x01"}], indent=1)
    Path("EV.JSON").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert encoding("--event-files", ".", "new.thing") == (0x012a, 0)


@needs_root
def test_a_lone_pmu_may_have_a_hybrids_name():
    """As on an Alder Lake that has no E-cores."""
    Path("devices/cpu_core/events").mkdir(parents=True)
    Path("devices/cpu_core/type").write_text("4\n")
    Path("devices/cpu_core/events/novel").write_text("event=0x12,umask=0x34\n")
    script = 'mount --bind devices /sys/bus/event_source/devices && exec "$@"'
    for name in ("novel", "cpu_core/novel/"):
        text = sep.run("unshare", "-m", "sh", "-c", script, "-", sep.SEPCTL, "events", name).stdout
        assert "code 0x3412" in text


def test_a_command_and_its_descendants_are_counted(touch):
    result = stat("-e", "Faults:u , task-clock", "sh", "-c",
                  f"{touch} 3000; {touch} 2000; echo hello")
    faults, time = result["rows"]
    assert (faults["event"], faults["status"], faults["low"]) == ("faults:u", "counted", None)
    assert 5000 <= faults["count"] < 5500
    assert time["unit"] == "nanoseconds" and 0 < time["count"] <= 2e9 * result["seconds"]


def test_the_commands_output_and_status_are_its_own():
    result = sepctl("stat", "sh", "-c", "echo hello; exit 7", status=7)
    assert result.stdout == "hello\n" and "page-faults" in result.stderr
    assert "cannot run" in sepctl("stat", "./absent", status=1).stderr


@pytest.mark.statistical
def test_runs_give_a_mean_and_its_interval(touch):
    """The three runs take 1,000, 2,000 and 3,000 faults: t = 4.303 and the error is 577."""
    result = stat("-r", 3, "-e", "faults:u", "sh", "-c", f"echo >> n; exec {touch} $(wc -l < n)000")
    (row,) = result["rows"]
    assert result["runs"] == 3 and 2000 < row["count"] < 2400
    assert row["high"] - row["count"] == approx(2484, rel=0.03) and row["low"] == 0
    failed = stat("-r", 3, "false", status=1)
    assert failed["runs"] == 1 and "Run 1 failed" in failed["notes"][-1]


def test_by_cpu_and_by_interval_add_up(touch):
    cpu = max(os.sched_getaffinity(0))
    rows = stat("--by", "CPU", "-e", "faults:u", "taskset", "-c", cpu, touch, 4000)["rows"]
    assert all(4000 <= row["count"] < 4300 if row["cpu"] == cpu else row["count"] < 300
               for row in rows)
    lines = sepctl("stat", "-I", "20ms", "-e", "faults:u", "--format", "csv", "sh", "-c",
                   f"{touch} 2000; sleep 0.2; {touch} 2000").stdout.splitlines()
    counts = [int(row["count"]) for row in csv.DictReader(lines)]
    assert len(counts) > 2 and 4000 <= sum(counts) < 4500


def test_a_running_process_is_counted_until_it_ends(touch):
    with subprocess.Popen(["sh", "-c", f"read go; {touch} 3000"], stdin=subprocess.PIPE) as target:
        with subprocess.Popen([sep.SEPCTL, "stat", "-p", str(target.pid), "-I", "10ms", "-e",
                               "faults:u", "--format", "csv"], stdout=subprocess.PIPE,
                              text=True) as counter:
            heading = counter.stdout.readline()
            target.stdin.close()
            rows = list(csv.DictReader([heading, *counter.stdout]))
    assert counter.returncode == 0 and 3000 <= sum(int(row["count"]) for row in rows) < 3300


@needs_root
def test_the_system_is_counted_with_sysfs_events_too():
    names = "cpu-clock" + ",msr/tsc/" * Path("/sys/bus/event_source/devices/msr").exists()
    result = stat("-a", "-C", 0, "-d", 0.1, "-e", names)
    assert result["rows"][0]["count"] >= 0.1e9 and all(row["count"] > 0 for row in result["rows"])


@pytest.mark.parametrize("arguments, said", [
    ((), "nothing to count"),
    (("-r", 2, "-I", 1, "true"), "give one of them"),
    (("-r", 2, "-a"), "needs a command"),
    (("--source", "timer", "true"), "only samples"),
    (("--preset", "fast", "true"), "hotspots"),
    (("--by", "function", "true"), "cpu"),
])
def test_stat_refuses_what_makes_no_sense(arguments, said):
    assert said in sepctl("stat", *arguments, status=2).stderr


@pytest.mark.statistical
def test_software_events_are_sampled_on_their_line(touch):
    sepctl("record", "-q", "-e", "Page-Faults:u:SA=10", touch, 3000)
    assert sep.samples(sep.report(), function="main") == approx(300, abs=3)


@pytest.mark.statistical
@needs_root
def test_a_script_for_intels_sep(phases):
    sepctl("-start", "-d", 0, "-start-paused", "-nb", "-ec", '"CPU-CLOCK":SA=200000 ,', "faults",
           "-out", "run")
    try:
        assert "paused" in sepctl("status").stdout
        sepctl("-resume")
        sep.run(phases, 0.02)
        sepctl("-pause")
    finally:
        sepctl("-stop")
    result = sep.report("run.sep")
    assert [event["name"] for event in result["events"]] == ["cpu-clock", "faults"]
    assert sep.samples(result, function="second") > 100


@pytest.mark.statistical
@needs_root
def test_seps_program_arguments_and_delay():
    sepctl("-start", "-sd", 0.2, "-out", "run", "-app", "sh", "-args",
           "-c 'echo \"$0\" > said; sleep 0.4; exit 3' 'two words'", status=3)
    facts = sep.report("run.sep")["recordings"][0]
    assert Path("said").read_text() == "two words\n"
    assert 0.2e9 <= facts["paused"] <= facts["duration"]


def test_seps_other_options():
    assert sepctl("-version").stdout == sepctl("--version").stdout
    assert "branch-misses" in sepctl("-el").stdout
    for arguments, said in ((("-start", "-lbr", "no_filter"), "-lbr"),
                            (("-start", "-stop"), "-stop"),
                            (("-start", "-ec"), "-ec needs a value"), (("-nb",), "give a command"),
                            (("-start", "-nb", "-app", "true"), "-nb cannot")):
        assert said in sepctl(*arguments, status=2).stderr
