"""Perf maps and jitdumps, from a toy JIT."""
import json
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from runtimes import SOURCES, record_until, recording_to_kill, running, wait_for_report
from sep import (SEPCTL, build, chunks, needs_root, record, report, run, samples, sepctl, share,
                 wait_until)

REUSE = "load jit_a 0 0 run 0 0.15 load jit_b 0 2 run 0 0.15"


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return build(tmp_path_factory.mktemp("toy") / "toy", SOURCES / "toy.c")


@pytest.fixture(autouse=True)
def own_maps_removed():
    """Removes the maps of the toys that this test's recordings saw."""
    yield
    for recording in Path().glob("*.sep"):
        for row in report(recording, by="pid")["rows"]:
            Path(f"/tmp/perf-{row['pid']}.map").unlink(missing_ok=True)


def play(toy, script, *before, options=(), by="module,function"):
    return report(record("r.sep", *before, toy, *script.split(), options=options), by=by)


def of_jit(result, **wanted):
    return 100 * samples(result, module="[jit]", **wanted) / samples(result, module="[jit]")


def notes(result):
    return json.dumps(result["notes"])


@pytest.mark.statistical
def test_a_reused_address_is_split_by_time_and_each_has_its_own_code(toy):
    result = play(toy, "dump " + REUSE, options=["-g"])
    assert of_jit(result, function="jit_a") == pytest.approx(50, abs=8)
    assert of_jit(result, function="jit_b") == pytest.approx(50, abs=8)
    assert "overlap" not in notes(result) and result["complete"]
    for name, nops in ("jit_a", 0), ("jit_b", 2):
        listing = sepctl("annotate", "r.sep", "--function", name, "--view", "assembly").stdout
        assert listing.count(" nop") == nops and " 20000000 " in listing
    stacks = report("r.sep", by="stack")
    assert share(stacks, stack=lambda frames: "main" in frames and frames[-1] == "jit_a") > 35

    sepctl("resolve", "r.sep")
    assert report("r.sep")["rows"] == result["rows"]


def test_in_a_perf_map_the_later_entry_wins_and_the_report_says_so(toy):
    result = play(toy, "map w " + REUSE)
    assert of_jit(result, function="jit_b") == 100
    assert "overlap" in notes(result)


@pytest.mark.statistical
def test_a_jitdump_outranks_the_same_programs_map(toy):
    result = play(toy, "map w dump " + REUSE)
    assert of_jit(result, function="jit_a") == pytest.approx(50, abs=8)
    assert "overlap" not in notes(result)


@pytest.mark.parametrize("announcing", ["dump", "map w"])
@pytest.mark.statistical
def test_code_that_is_mapped_twice(toy, announcing):
    result = play(toy, f"memfd {announcing} load twice 64 0 run 64 0.1")
    assert share(result, function="twice") > 80


@pytest.mark.statistical
def test_lines_follow_code_that_moves(toy):
    result = play(toy, "dump lines load moved 0 0 move 0 4096 run 4096 0.1", by="function,line")
    assert share(result, function="moved", file="toy.src", line=12) > 80


def crossing(result, name):
    """Of the stacks that have this JIT function, the percentage that reach main."""
    within = samples(result, stack=lambda frames: name in frames)
    assert within > 50
    return 100 * samples(result, stack=lambda frames: name in frames and "main" in frames
                         and "[cut]" not in frames) / within


@pytest.mark.statistical
def test_stacks_cross_code_with_no_frame_pointer_by_its_unwind_table(toy):
    """An address is reused for another frame size, code moves, and a child inherits it all."""
    result = play(toy, "dump frameless small 0 16 run 0 0.1 frameless large 0 96 run 0 0.1 "
                       "frameless moved 64 48 move 64 8192 run 8192 0.1 "
                       "frameless inherited 128 32 fork run 128 0.1", options=["-g"], by="stack")
    for name in "small", "large", "moved", "inherited":
        assert crossing(result, name) > 97, name
        assert samples(result, stack=lambda frames: frames[-2:] == [name, "callee"])


@pytest.mark.statistical
def test_a_table_does_not_outlast_its_code(toy):
    result = play(toy, "dump frameless tabled 0 32 run 0 0.1 untabled frameless bare 0 32 "
                       "run 0 0.1", options=["-g"], by="stack")
    assert crossing(result, "tabled") > 97 and crossing(result, "bare") < 3
    assert "a runtime's generated code" in notes(result)


def test_a_table_cannot_ask_for_gigabytes(toy):
    words = [SEPCTL, "record", "-g", "-o", "run.sep", toy,
             *"dump greedy frameless wild 0 32 run 0 0.1".split()]
    usage = os.wait4(os.posix_spawn(SEPCTL, list(map(str, words)), os.environ), 0)[2]
    assert usage.ru_maxrss < 1 << 20
    assert "a runtime's generated code" in notes(report("run.sep"))


@pytest.mark.statistical
def test_the_unwind_tables_of_a_running_program(toy):
    with running(toy, *"dump frameless early 0 32 wait run 0 60".split()) as child:
        child.stdin.close()
        record_until(500, "-g", "-p", child.pid)
    assert crossing(report("r.sep", by="stack"), "early") > 97


@pytest.mark.skipif(not shutil.which("perf"), reason="needs perf")
@pytest.mark.statistical
def test_unwind_tables_serve_a_perf_data_too(toy):
    run("perf", "record", "-N", "-o", "perf.data", "-e", "cpu-clock:u", "-F", 1000, "-k", "mono",
        "--call-graph", "dwarf,2048", "--", toy, *"dump frameless gone 0 32 run 0 0.2".split())
    assert crossing(report("perf.data", by="stack"), "gone") > 97


@pytest.mark.statistical
def test_very_many_functions(toy):
    result = play(toy, "dump many 200000")
    named = {row["function"] for row in result["rows"] if row["module"] == "[jit]"}
    assert named == {f"function_{i * 20000}" for i in range(10)}
    assert Path("r.sep").stat().st_size < 500_000
    assert len(list(Path().iterdir())) == 2, "the recording and the toy's own jitdump"


def test_unannounced_code_has_a_reason_and_not_its_neighbours_name(toy):
    result = play(toy, "map w load neighbour 0 0 quiet 10 run 10 0.1")
    assert of_jit(result, function=None) == 100
    assert "not announced" in notes(result)


@pytest.mark.parametrize("announcing", ["map w", "map a", "dump"])
@pytest.mark.statistical
def test_each_program_of_an_exec_has_its_own_names(toy, announcing):
    result = play(toy, f"{announcing} load jit_a 0 0 run 0 0.3 exec "
                       f"{announcing} load jit_b 0 0 run 0 0.3")
    assert of_jit(result, function="jit_a") == pytest.approx(50, abs=8)
    assert of_jit(result, function="jit_b") == pytest.approx(50, abs=8)
    assert "overlap" not in notes(result)


@pytest.mark.parametrize("second", ["", "map a load other 64 0"])
@pytest.mark.statistical
def test_nothing_announced_before_an_exec_is_used_after_it(toy, second):
    result = play(toy, f"map w load jit_a 0 0 run 0 0.3 exec {second} quiet 0 run 0 0.3")
    assert of_jit(result, function="jit_a") == pytest.approx(50, abs=8)
    assert of_jit(result, function=None) == pytest.approx(50, abs=8)


@pytest.mark.parametrize("announcing", ["dump", "map w"])
def test_a_forked_child_has_its_parents_names(toy, announcing):
    result = play(toy, f"{announcing} load inherited 0 0 run 0 0.01 fork run 0 0.1")
    assert of_jit(result, function="inherited") == 100


@pytest.mark.statistical
def test_names_stay_as_they_were_announced(toy):
    names = ["_ZN3foo3barEv", "a name@with spaces.cold", "\x1b[31m<b>"]
    words = [word for i, name in enumerate(names)
             for word in ("load", name, i * 64, 0, "run", i * 64, 0.03)]
    result = report(record("r.sep", toy, "map", "w", *words))
    assert {row["function"] for row in result["rows"] if row["module"] == "[jit]"} == set(names)
    assert "\x1b" not in sepctl("report", "r.sep").stdout


def attach_with_map(toy, prepare, **options):
    """Records a running toy after prepare(path) has made its map."""
    with running(toy, *"quiet 0 wait run 0 60".split(), **options) as child:
        path = Path(f"/tmp/perf-{child.pid}.map")
        try:
            prepare(path)
            child.stdin.close()
            sepctl("record", "-F", 5000, "-o", "r.sep", "-p", child.pid, "-d", 0.2)
            assert os.path.lexists(path), "it is not sepctl's to remove"
        finally:
            path.unlink(missing_ok=True)
    return report("r.sep")


ENTRY = "20000000 a planted\n"


@pytest.mark.parametrize("end", ["", "\r", "\r\n\n\n", "\n20000000 a", "\n\0\0"])
def test_a_running_programs_map_is_read_whatever_else_is_in_it(toy, end):
    text = "junk\r\n\n20000000 ffffffffffffffff huge\n 0x20000000\t0XA  a b " + end
    assert of_jit(attach_with_map(toy, lambda path: path.write_text(text)), function="a b") == 100


def test_a_line_that_its_writers_buffer_has_cut_is_not_used(toy):
    text = "\n20000000 a half writ".rjust(4096)
    assert of_jit(attach_with_map(toy, lambda path: path.write_text(text)), function=None) == 100


def link_to_file(path):
    Path("other").write_text(ENTRY)
    path.symlink_to(Path("other").resolve())


def give_away(path):
    path.write_text(ENTRY)
    os.chown(path, 54321, 54321)


@pytest.mark.parametrize("prepare", [link_to_file, os.mkfifo,
                                     pytest.param(give_away, marks=needs_root)])
def test_a_map_that_is_not_the_programs_own_is_refused(toy, prepare):
    result = attach_with_map(toy, prepare)
    assert of_jit(result, function=None) == 100
    assert "was not read" in notes(result)


@needs_root
@pytest.mark.parametrize("mode, named", [(0o600, 0), (0o644, 100)])
def test_roots_file_serves_another_users_process_only_if_it_is_public(toy, mode, named):
    with open(toy, "rb") as program:
        result = attach_with_map(f"/proc/self/fd/{program.fileno()}",
                                 lambda path: (path.write_text(ENTRY), path.chmod(mode)),
                                 user=54321, pass_fds=[program.fileno()])
    assert of_jit(result, function="planted") == named


@needs_root
@pytest.mark.parametrize("mode, shown", [(0o600, False), (0o644, True)])
def test_another_users_jit_code_shows_only_sources_that_they_can_read(toy, mode, shown):
    with open(toy, "rb") as program, tempfile.NamedTemporaryFile("w", dir="/tmp") as secret:
        print("only root may see this", file=secret, flush=True)
        os.chmod(secret.name, mode)

        def announce(path):
            path.write_text(f"20000000 a JS:*planted {secret.name}:1:1\n")
            os.chown(path, 54321, 54321)
        attach_with_map(f"/proc/self/fd/{program.fileno()}", announce, user=54321,
                        pass_fds=[program.fileno()])
        seen = sepctl("annotate", "r.sep", "--function", "planted", status=None).stdout
        cache = Path(os.environ["XDG_CACHE_HOME"]).glob("sep/sources/*")
        seen += "".join(copy.read_text(errors="replace") for copy in cache)
    assert ("only root may see this" in seen) == shown


def test_a_map_left_by_an_earlier_process_is_ignored(toy):
    def make_stale(path):
        path.write_text(ENTRY)
        os.utime(path, (1e9, 1e9))
    assert of_jit(attach_with_map(toy, make_stale), function=None) == 100


@needs_root
@pytest.mark.parametrize("announcing", ["dump", "map w"])
def test_a_container_with_its_own_pids_and_tmp(toy, announcing):
    inside = 'exec 3<"$0" && mount -t tmpfs none /tmp && cd /tmp && exec /proc/self/fd/3 "$@"'
    result = play(toy, f"{announcing} load contained 0 0 run 0 0.3",
                  "unshare", "--mount", "--pid", "--fork", "sh", "-c", inside)
    assert of_jit(result, function="contained") == 100


def test_a_diagnostics_socket_that_never_stops_talking_is_left(tmp_path):
    with running(sys.executable, SOURCES / "endless_socket.py",
                 env={**os.environ, "TMPDIR": tmp_path}) as child:
        sepctl("record", "-o", "r.sep", "-p", child.pid, "--", "sh", "-c",
               "until test -e asked; do sleep 0.1; done", timeout=90)
    assert report("r.sep")["complete"]


def test_a_damaged_jitdump_gives_what_is_whole(toy):
    chance = random.Random(7)
    for attempt in range(6):
        script = "dump lines load whole 0 0 load torn 64 0 move 64 128 wait run 0 60"
        with running(toy, *script.split()) as child:
            dump = Path(f"jit-{child.pid}.dump")
            data = bytearray(dump.read_bytes())
            second = data.index(b"whole") + len("whole") + 11
            for _ in range(attempt * 4):
                data[chance.randrange(second, len(data))] = chance.choice([0, 1, 255])
            dump.write_bytes(data[:chance.randrange(second + 1, len(data))])
            child.stdin.close()
            sepctl("record", "--force", "-o", "r.sep", "-p", child.pid, "-d", 0.1)
        assert of_jit(report("r.sep"), function="whole") == 100


@pytest.mark.skipif(not shutil.which("perf"), reason="needs perf")
@pytest.mark.parametrize("clock, first", [(["-k", "mono"], 50), ([], 0)])
@pytest.mark.statistical
def test_perf_data_is_named_from_the_files_that_are_there(toy, clock, first):
    """perf writes the lowest CPU's records first, and here those are the later ones."""
    cpus = os.sched_getaffinity(0)
    script = f"cpu {max(cpus)} wait dump " + REUSE.replace("load jit_b",
                                                           f"cpu {min(cpus)} load jit_b") + " wait"
    with running(toy, *script.split()) as child, \
            running("perf", "record", "-qN", "--no-bpf-event", "-o", "perf.data", "-e", "cpu-clock",
                    *clock, "-p", child.pid, "--", "sh", "-c", "echo; exec cat") as perf:
        print(file=child.stdin, flush=True)
        child.stdout.readline()
        perf.communicate()
    result = report("perf.data")
    assert of_jit(result, function="jit_a") == pytest.approx(first, abs=8)
    assert of_jit(result, function="jit_b") == pytest.approx(100 - first, abs=8)
    assert ("-k mono" in notes(result)) == (not clock)


def environment_under(*options, **given):
    result = sepctl("record", "--force", "-o", "env.out", *options, "--", "sh", "-c", "env >env",
                    env={**os.environ, **given})
    assert result.stdout.count("=") < 5
    return dict(line.split("=", 1) for line in Path("env").read_text().splitlines() if "=" in line)


def test_the_users_own_settings_are_left_alone():
    given = {"DOTNET_PerfMapEnabled": "3", "DOTNET_EnableEventPipe": "0", "PYTHONPERFSUPPORT": "0",
             "JDK_ALTERNATE_VM": "zero", "JAVA_TOOL_OPTIONS": "-Xss1m"}
    seen = environment_under("-g", "--java-agent", "--jit-env", **given,
                             NODE_OPTIONS="--no-perf-prof --no-warnings")
    assert {name: value for name, value in seen.items()
            if name in given or name.startswith(("DOTNET_Perf", "DOTNET_EventPipe"))} == given
    assert seen["NODE_OPTIONS"].startswith("--no-perf-prof --no-warnings --perf-basic-prof")


def test_no_jit_sets_nothing_and_python_is_slowed_only_for_stacks():
    assert environment_under("--jit-env").get("PYTHONPATH") == os.environ.get("PYTHONPATH")
    added = set(environment_under("-g", "--jit-env", "--no-jit")) - set(os.environ)
    assert not [name for name in added if name.startswith(("DOTNET", "NODE", "PYTHON", "JDK"))]


def test_a_killed_recording_has_what_was_announced(toy):
    """Telling two tenants of an address apart neither changes the file nor needs it idle."""
    with recording_to_kill("-g", "--", toy, "dump", "lines", *REUSE.split(), "fork",
                           "run", 0, 600) as child:
        wait_for_report(lambda result: samples(result, function="jit_b")
                        > 2 * samples(result, function="jit_a") > 200)
        dump, = Path().glob("jit-*.dump")
        child.kill()
    dump.unlink()
    stored = Path("r.sep").read_bytes()
    result = report("r.sep", by="function,line")
    assert not result["complete"] and Path("r.sep").read_bytes() == stored
    assert samples(result, function="jit_a", line=12) > 100 < samples(result, function="jit_b")
    assert " nop" in sepctl("annotate", "r.sep", "--function", "jit_b", "--view", "assembly").stdout

    sepctl("resolve", "r.sep")
    assert report("r.sep", by="function,line")["rows"] == result["rows"]
    assert not has_side_files("r.sep") and os.listdir() == ["r.sep"]


def has_side_files(recording):
    return any(kind > 23 for _, kind, _, _ in chunks(Path(recording).read_bytes()))


def test_a_finished_recording_keeps_nothing_of_code_that_was_not_sampled(toy):
    with recording_to_kill("--", toy, *"dump many 20000 run 0 600".split()) as child:
        wait_for_report(lambda result: samples(result, function="function_18000"))
        child.send_signal(signal.SIGTERM)
        child.wait()
    result = report("r.sep")
    assert result["complete"] and of_jit(result, function=None) == 0
    assert not has_side_files("r.sep") and len(os.listdir()) == 2
    assert report("r.sep", "--time", "0-")["samples"] == result["samples"]


def test_an_unfinished_rolling_recording_has_names_and_keeps_to_its_size(toy):
    with recording_to_kill("-F", 20000, "--max-size", "32k", "--rolling", "--", toy,
                           *"dump many 20000 run 0 600".split()):
        wait_for_report(lambda result: "rolling" in notes(result) and "no room" in notes(result)
                        and samples(result, function="function_0"))
        assert Path("r.sep").stat().st_size < 100_000


def test_the_private_directory_goes_even_if_sepctl_is_killed():
    with tempfile.TemporaryDirectory() as tmp:
        environment = {**os.environ, "TMPDIR": tmp}
        sepctl("record", "-o", "whole.out", "--jit-env", "--", "true", env=environment)
        assert not os.listdir(tmp)
        command = f"ls {shlex.quote(tmp)} >seen; kill -KILL $PPID"
        subprocess.run([SEPCTL, "record", "-o", "killed.out", "--jit-env", "--", "sh", "-c",
                        command], env=environment, capture_output=True)
        assert Path("seen").read_text().startswith("sep-jit-")
        wait_until(lambda: not os.listdir(tmp))
