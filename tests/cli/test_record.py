"""sepctl record: the command, the file and the options."""
import json
import os
import re
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from sep import (PROGRAMS, SEPCTL, build, chunks, needs_root, record, report, run, samples, sepctl,
                 share, wait_until)


@pytest.mark.statistical
def test_time_goes_to_the_functions_that_used_it(phases_recording):
    result = report(phases_recording)
    assert share(result, function="first") == pytest.approx(25, abs=4)
    assert share(result, function="second") == pytest.approx(75, abs=4)
    assert result["events"][0]["weight"] / 1e9 == pytest.approx(0.4, rel=0.12)
    assert result["samples"] == sum(row["samples"] for row in result["rows"])
    assert result["complete"] and result["lost"] == 0 and result["attribution"] == "corrected"


def test_the_command_keeps_its_streams_and_status(phases):
    result = sepctl("record", "--", "sh", "-c", f"cat; {phases} 0.02; exit 7", input="piped",
                    status=7)
    assert result.stdout == "piped"
    assert "second" in result.stderr
    sepctl("record", "sh", "-c", "kill -SEGV $$", status=-signal.SIGSEGV)


def test_with_a_format_standard_output_holds_only_the_report():
    result = sepctl("record", "--format", "json", "--", "echo", "chatter")
    assert "rows" in json.loads(result.stdout)
    assert "chatter" in result.stderr


def test_the_command_inherits_nothing_of_the_collector():
    script = "ls /proc/$$/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -n; echo $@"
    command = ["sh", "-c", script, "sh", "--", "-F", ""]
    assert sepctl("record", "-q", "--", *command).stdout == run(*command).stdout


def test_runs_are_numbered_and_private(phases):
    sepctl("record", "true")
    Path("r007.sep").write_text("older")
    sepctl("record", phases, 0.01)
    assert sorted(os.listdir()) == ["r000.sep", "r007.sep", "r008.sep"]
    assert stat.S_IMODE(os.stat("r008.sep").st_mode) == 0o600
    assert samples(report(), function="second")


def test_nothing_is_overwritten_unless_forced_and_started():
    Path("old.sep").write_text("precious")
    assert "--force" in sepctl("record", "-o", "old.sep", "touch", "ran", status=1).stderr
    result = sepctl("record", "-o", "old.sep", "--force", "./absent", status=1)
    assert "./absent" in result.stderr and "No such file" in result.stderr
    assert os.listdir() == ["old.sep"] and Path("old.sep").read_text() == "precious"
    sepctl("record", "-o", "old.sep", "--force", "true")
    assert report("old.sep")["complete"]
    sepctl("record", "-o", ".", "--force", "true", status=1)


def test_the_recording_holds_no_environment(phases):
    path = record("run.sep", phases, 0.01, options=["-g"], env={**os.environ, "KEY": "hunter2"})
    stored = path.read_bytes()
    frames = b"".join(stored[at + 24:at + 24 + size] for at, _, _, size in chunks(stored))
    plain = subprocess.run(["zstd", "-dc"], input=frames, capture_output=True, check=True).stdout
    assert b"second" in plain and b"hunter2" not in plain


@pytest.mark.parametrize("arguments, cause", [
    ([], "nothing to record"),
    (["-F", "0", "true"], "from 1 to"),
    (["-F", "fast", "true"], "'fast'"),
    (["-e", "cyclez", "true"], "cyclez"),
    (["-e", "cycles:sa=0", "true"], "sa="),
    (["-e", ",", "true"], "empty"),
    (["-d", "-1", "true"], "'-1'"),
    (["-C", "3-1", "true"], "range"),
    (["-a", "-p", "1"], "one of them"),
    (["--source", "magic", "true"], "driver"),
    (["--source", "timer", "-e", "branches", "true"], "branches"),
    (["--stacks", "deep", "true"], "dwarf"),
    (["--frobnicate", "true"], "frobnicate"),
])
def test_usage_errors_name_the_cause(arguments, cause):
    assert cause in sepctl("record", *arguments, status=2).stderr
    assert not os.listdir()


def test_what_is_not_there_is_refused():
    assert "CPU 8000" in sepctl("record", "-C", "8000", "true", status=1).stderr
    assert "no process" in sepctl("record", "-p", 2**31 - 1, status=1).stderr
    assert "-o" in sepctl("record", "-o", "absent/run.sep", "true", status=1).stderr


@pytest.mark.statistical
def test_options_may_be_typed_loosely(phases):
    record("run.sep", phases, 0.02, options=["--source", " Timer", "-e",
                                             " CPU-Clock : U : SA=200000 ,\r\n cpu-clock:u"])
    result = report("run.sep", by=" Event ,FUNCTION,")
    first, second = result["events"]
    assert (first["name"], second["name"]) == ("cpu-clock:u", "cpu-clock:u#2")
    assert first["weight"] == pytest.approx(second["weight"], rel=0.1)


@pytest.mark.statistical
def test_an_existing_process_is_followed_until_it_ends(phases):
    target = subprocess.Popen(["sh", "-c", f"read go; {phases} 0.03"], stdin=subprocess.PIPE)
    collector = subprocess.Popen([SEPCTL, "record", "-q", "-p", str(target.pid), "-o", "run.sep"])
    wait_until(lambda: sepctl("status", status=None).returncode == 0)
    target.communicate(b"\n")
    assert collector.wait(60) == 0
    assert share(report("run.sep"), function="second") > 55


def test_an_interrupt_reaches_the_command_and_finishes_the_recording(phases):
    collector = subprocess.Popen([SEPCTL, "record", "-q", "-o", "run.sep", phases, "100"])
    wait_until(lambda: " 0 samples" not in (sepctl("status", status=None).stdout or " 0 samples"))
    collector.terminate()
    assert collector.wait(60) == -signal.SIGTERM
    assert report("run.sep")["complete"]


def test_a_duration_ends_sampling_but_not_the_command(phases):
    sepctl("record", "-d", "50ms", "-o", "run.sep", "sh", "-c", f"{phases} 0.15; touch done")
    assert Path("done").exists()
    assert samples(report("run.sep"), function="second") == 0


def test_only_the_chosen_cpus_are_sampled(phases):
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    script = f"taskset -c {cpus[0]} {phases} 0.01; taskset -c {cpus[1]} {phases} 0.01"
    result = report(record("run.sep", "sh", "-c", script, options=["-C", cpus[1]]), by="cpu")
    assert [row["cpu"] for row in result["rows"]] == [cpus[1]]


@needs_root
@pytest.mark.statistical
def test_the_period_does_not_lock_on_to_a_periodic_program():
    program = build("periodic", source="""
        #include <time.h>
        static inline __attribute__((always_inline)) long phase(long from, long to) {
            struct timespec now;
            long rounds = 0;
            do {
                for (long i = 0; i < 2000; i++) __asm__ volatile("");
                clock_gettime(CLOCK_MONOTONIC, &now);
                rounds++;
            } while (now.tv_nsec % 250000 >= from && now.tv_nsec % 250000 < to);
            return rounds;
        }
        __attribute__((noinline)) long early(void) { return phase(0, 75000); }
        __attribute__((noinline)) long late(void) { return phase(75000, 250000); }
        int main(void) { while (clock() < CLOCKS_PER_SEC / 2) early(), late(); }""")
    result = report(record("run.sep", program.resolve(), frequency=4000))
    early, late = samples(result, function="early"), samples(result, function="late")
    assert 100 * early / (early + late) == pytest.approx(30, abs=5)


@pytest.mark.parametrize("separator", [[], ["--"]])
def test_a_value_may_touch_its_letter_as_in_perf(separator):
    words = ["-F99", "-ofile", "--", "-gd1"]
    result = sepctl("record", "-gF777", "-qorun.sep", *separator, "printf", "[%s]", *words)
    assert result.stdout == "".join(f"[{word}]" for word in words)
    facts = report("run.sep")["recordings"][0]
    assert facts["frequency"] == 777 and facts["stacks"] == "auto"


@pytest.mark.parametrize("options", [["-d", "0"], ["-o", "-"], ["--map-path", "old"]])
def test_senseless_values_are_refused_before_the_run(options):
    sepctl("record", *options, "touch", "ran", status=2)
    sepctl("start", *options, status=2)
    assert not os.listdir()


@pytest.mark.statistical
def test_more_files_than_can_be_held_leave_room_to_stop(phases):
    limit = 200 + 8 * os.cpu_count()
    script = (f"for n in $(seq {limit}); do cp {phases} job$n; ./job$n 0; done;"
              f" ./job{limit} 0.02; '{SEPCTL}' stop")
    run("prlimit", f"--nofile={limit}", SEPCTL, "record", "-F", 5000, "sh", "-c", script)
    result = report()
    assert "ulimit -Hn" in str(result["notes"]) and samples(result, function="second") > 100


@pytest.mark.parametrize("harm, path", [
    ("rm out/run.sep", "out/run.sep"),
    ("mv out/run.sep moved.sep", "moved.sep"),
    ("rm -r out", "{cache}/sep/rescued/run.sep"),
    (f"'{SEPCTL}' record -q -o out/run.sep --force true", "out/run-2.sep"),
    (f"'{SEPCTL}' stop; rm out/run.sep", "out/run.sep"),
], ids=["deleted", "moved", "directory", "forced", "after-sampling"])
def test_a_recording_outlives_its_file(phases, monkeypatch, harm, path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))
    path = path.format(cache=os.environ["XDG_CACHE_HOME"])
    Path("out").mkdir()
    result = sepctl("record", "-q", "-o", "out/run.sep", "sh", "-c", f"{phases} 0.02; {harm}")
    assert re.search(f"during the run; the recording is in .*{path}", result.stderr)
    assert report(path)["complete"] and samples(report(path), function="second")
    assert stat.S_IMODE(os.stat(path).st_mode) == 0o600


def test_force_does_not_replace_the_program(phases):
    shutil.copy(phases, "app")
    assert "program" in sepctl("record", "-o", "app", "--force", "./app", 0, status=2).stderr
    assert Path("app").read_bytes() == phases.read_bytes()


def test_a_recording_that_naming_rewrites_is_not_taken_for_lost():
    """JIT code at a reused address makes it do so."""
    toy = build("toy", PROGRAMS / "jit/toy.c").resolve()
    script = "dump load jit_a 0 0 run 0 0.03 load jit_b 0 2 run 0 0.03"
    assert "during the run" not in sepctl("record", toy, *script.split()).stderr
    assert [path.name for path in Path().glob("*.sep")] == ["r000.sep"]
    assert samples(report(), function="jit_a") and samples(report(), function="jit_b")
