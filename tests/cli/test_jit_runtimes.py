"""The real runtimes. tests/runtimes/install brings those that Debian lacks."""
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from runtimes import (SOURCES, compile_csharp, is_jit_module, line_of, need, record_until,
                      recording_to_kill, running, wait_for_report)
from sep import SEPCTL, needs_root, record, report, run, samples, sepctl, share, wait_until

FOR_EVER = 10**8


@pytest.fixture(scope="module")
def assembly(tmp_path_factory):
    """Builds each of the C# programs once."""
    need("dotnet10"), need("dotnet8")
    directory = tmp_path_factory.mktemp("dotnet")

    def built(name):
        path = directory / f"{name}.dll"
        return path if path.exists() else compile_csharp(path, SOURCES / f"{name}.cs")
    return built


@pytest.fixture(params=["dotnet8", "dotnet10"])
def dotnet(request):
    return need(request.param)


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    """The command that runs Loops.java, which lies beside its class."""
    directory = tmp_path_factory.mktemp("java")
    run(need("javac"), "-J-XX:TieredStopAtLevel=1", shutil.copy(SOURCES / "Loops.java", directory))
    return need("java"), "-cp", directory, "Loops"


def assert_three_to_one(result, source, function):
    def on(mark):
        return samples(result, function=function, line=line_of(source, mark),
                       file=lambda path: path and Path(path).name == source)
    three, one = on("three parts"), on("one part")
    assert 100 * three / (three + one) == pytest.approx(75, abs=5)
    assert three + one > 0.9 * samples(result, function=function) > 500


def assert_jit_code_is_named(recording):
    result = report(recording)
    assert samples(result, module=is_jit_module, function=None) < \
        0.01 * samples(result, module=is_jit_module)


def side_files(pid):
    return [*Path("/tmp").glob(f"perf*-{pid}.map"), *Path("/tmp").glob(f"jit-{pid}.dump"),
            *Path("/tmp").glob(f".attach_pid{pid}")]


def assert_nothing_is_left(recording="r.sep"):
    assert [path.name for path in Path().iterdir()] == [recording]
    for row in report(recording, by="pid")["rows"]:
        assert not side_files(row["pid"])


def quietly(*command, options=(), **more):
    """Records through a shell, and returns all that the program printed."""
    record("r.sep", "sh", "-c", '"$@" >output 2>&1; true', "sh", *command, options=options, **more)
    output = Path("output").read_text()
    Path("output").unlink()
    return output


def has_frames(*wanted):
    """Matches a stack that has these frames in this order."""
    def matches(stack):
        rest = iter(stack)
        return all(frame in rest for frame in wanted)
    return matches


def annotation(function):
    return sepctl("annotate", "r.sep", "--function", function).stdout


def attach(child):
    record_until(3000, "-p", child.pid)
    assert child.poll() is None
    assert_nothing_is_left()


@pytest.mark.parametrize("options", [[], ["--jit-env"]])
@pytest.mark.statistical
def test_csharp_loops(dotnet, assembly, options):
    assert quietly(dotnet, assembly("Loops"), 800, options=options) == "ready\ndone\n"
    assert_three_to_one(report("r.sep", by="function,line"), "Loops.cs", "Loops.Work(int, int)")
    assert_jit_code_is_named("r.sep")
    assert_nothing_is_left()


@pytest.mark.statistical
def test_a_short_dotnet_program_that_a_script_starts_has_lines_and_code(dotnet, assembly):
    """Whether we are given a CPU before it ends is up to the scheduler."""
    assert quietly(dotnet, assembly("Loops"), 150) == "ready\ndone\n"
    result = report("r.sep", by="function,line")
    assert samples(result, function="Loops.Work(int, int)", line=bool) > \
        0.9 * samples(result, function="Loops.Work(int, int)") > 50
    assert "imul" in annotation("Loops.Work*")
    assert_nothing_is_left()


@pytest.mark.statistical
def test_walk_through_matrix_product(assembly):
    record("r.sep", need("dotnet10"), assembly("Matrix"), 350, options=["-g"])
    lines, stacks = report("r.sep", by="function,line"), report("r.sep", by="stack")
    for mark, function in [
            ("rectangular", "Matrix.Rectangular(double[,], double[,], double[,], int)"),
            ("jagged", "Matrix.Jagged(double[][], double[][], double[][], int)")]:
        total = samples(lines, function=function)
        inner = line_of("Matrix.cs", mark)
        assert samples(lines, function=function, line=lambda n: n in (inner - 1, inner)) > \
            0.95 * total > 100
        assert samples(lines, function=function, line=inner) > 0.7 * total
        # The loop runs in an OSR body, whose frame pointer leads past its caller.
        assert samples(stacks, stack=lambda frames: frames[-2:] == [
            "Matrix.Main(string[])", function]) > 0.95 * total
    listing = annotation("Matrix.Rectangular*")
    assert "c[i, j] += a[i, k] * b[k, j];" in listing and "mulsd" in listing


@pytest.mark.statistical
def test_walk_through_reversing_an_array(dotnet, assembly):
    record("r.sep", dotnet, assembly("Reverse"), 1_500_000)
    shifting, swapping = "Reverse.ByShifting(int[])", "Reverse.BySwapping(int[])"
    functions, tiers = report("r.sep"), report("r.sep", by="function,tier")
    assert functions["rows"][0]["function"] == shifting
    assert functions["rows"][0]["module"].endswith("/Reverse.dll")
    assert samples(functions, function=shifting) > 5 * samples(functions, function=swapping) > 0
    assert samples(tiers, function=shifting) == functions["rows"][0]["samples"]
    assert samples(tiers, function=shifting, tier="QuickJitted") > 0
    assert samples(tiers, function=shifting, tier="OptimizedTier1") > 20
    inner = line_of("Reverse.cs", "shift loop"), line_of("Reverse.cs", "shift")
    assert samples(report("r.sep", by="function,line"), function=shifting,
                   line=lambda n: n in inner) > 0.7 * samples(functions, function=shifting)


@pytest.mark.statistical
def test_walk_through_building_a_string(dotnet, assembly):
    # From about 10,000 rounds the loop is optimized, and .NET 10 inlines String.Concat into it.
    record("r.sep", dotnet, assembly("Concat"), 9000, options=["-g"])
    concat, load = "System.String.Concat(string, string)", "Concat.Load(int)"
    stacks = report("r.sep", by="stack")
    in_load = samples(stacks, stack=has_frames("Concat.Main(string[])", load))
    assert in_load > 0.4 * stacks["samples"]
    assert samples(stacks, stack=has_frames(load, concat)) > 0.9 * in_load
    managed = report("r.sep", "--charge-to", "managed")
    assert len([row for row in managed["rows"] if row["function"] == concat]) == 1
    assert samples(managed, function=concat) > 0.2 * in_load
    first = report("r.sep", "--charge-to", "own", by="function,line")["rows"][0]
    assert (first["function"], first["line"]) == (load, line_of("Concat.cs", "append"))


@pytest.mark.statistical
@pytest.mark.high_rate
def test_precompiled_and_recompiled_framework_methods_have_the_same_names(dotnet, assembly):
    """One name comes from an assembly's metadata and the other from the runtime's own words."""
    def names(**settings):
        record(f"{len(settings)}.sep", dotnet, assembly("Framework"), frequency=10000,
               options=["-g"], env={**os.environ, **settings})
        assert samples(report(f"{len(settings)}.sep"), function=None,
                       module=lambda path: path and path.endswith(".dll")) <= 3
        rows = report(f"{len(settings)}.sep", by="stack")["rows"]
        return {frame for row in rows for frame in row["stack"]}
    common = names(DOTNET_TieredCompilation="0")
    common &= names(DOTNET_TieredCompilation="0", DOTNET_ReadyToRun="0")
    assert {"System.Collections.Generic.Dictionary`2.TryInsert(!0, !1, InsertionBehavior)",
            "System.Collections.Generic.GenericArraySortHelper`1.IntroSort(Span<!0>, int)",
            "System.Text.StringBuilder.ToString()"} <= common


@pytest.mark.statistical
def test_precompiled_code_has_the_lines_that_it_has_when_compiled_at_run_time(assembly):
    """One map comes from the assembly's debug section, and the other from EventPipe."""
    library = next(Path(need("dotnet10")).parent.glob("sdk/*/FSharp/FSharp.Core.dll"))

    def hot_lines(precompiled):
        settings = {"DOTNET_TieredCompilation": "0", "DOTNET_ReadyToRun": str(int(precompiled))}
        recording = record(f"{precompiled}.sep", need("dotnet10"), assembly("Precompiled"),
                           library, env={**os.environ, **settings})
        rows = [row for row in report(recording, by="module,function,tier,line")["rows"]
                if row["module"] == str(library)]
        assert (rows[0]["tier"] == "PreJIT") == precompiled
        total = sum(row["samples"] for row in rows)
        assert sum(row["samples"] for row in rows if row["line"]) > 0.95 * total > 100
        return {(row["function"], row["file"], row["line"]): row["samples"] / total for row in rows}
    ahead, late = hot_lines(True), hot_lines(False)
    assert sum(part for place, part in ahead.items() if place in late) > 0.7
    assert len(ahead) > 1


@pytest.mark.statistical
def test_an_embedded_pdb_and_a_source_that_has_changed_since(assembly):
    source = Path(shutil.copy(SOURCES / "Loops.cs", "."))
    compile_csharp("Loops.dll", source, debug="embedded")
    shutil.copy(assembly("Matrix").with_suffix(".pdb"), "Loops.pdb")
    source.write_text("// edited\n" * 30)
    record("r.sep", need("dotnet10"), "Loops.dll", 600)
    assert_three_to_one(report("r.sep", by="function,line"), "Loops.cs", "Loops.Work(int, int)")
    listing = annotation("Loops.Work*")
    assert "has changed" in listing and "edited" not in listing


@pytest.mark.statistical
def test_another_builds_pdb_is_refused(assembly):
    for suffix in ".dll", ".runtimeconfig.json":
        shutil.copy(assembly("Reverse").with_suffix(suffix), ".")
    built = str(assembly("Reverse").with_suffix(".pdb")).encode()
    Path("Reverse.dll").write_bytes(Path("Reverse.dll").read_bytes().replace(built, built.upper()))
    shutil.copy(assembly("Loops").with_suffix(".pdb"), "Reverse.pdb")
    result = report(record("r.sep", need("dotnet10"), "Reverse.dll", 100_000), by="function,line")
    assert samples(result, function="Reverse.ByShifting(int[])", line=None) == \
        samples(result, function="Reverse.ByShifting(int[])") > 100
    assert "no PDB matches" in json.dumps(result["notes"])


@pytest.mark.statistical
def test_attaching_to_dotnet(dotnet, assembly):
    with running(dotnet, assembly("Loops"), FOR_EVER) as child:
        attach(child)
        assert ".dump" not in Path(f"/proc/{child.pid}/maps").read_text()
    assert child.stdout.read() == ""
    assert_three_to_one(report("r.sep", by="function,line"), "Loops.cs", "Loops.Work(int, int)")
    assert "imul" in annotation("Loops.Work*")


@pytest.mark.statistical
def test_dotnet_that_ends_before_the_recording_and_keeps_its_users_settings(assembly, tmp_path):
    own = {"DOTNET_PerfMapEnabled": "3", "DOTNET_PerfMapJitDumpPath": str(tmp_path),
           "DOTNET_EnableEventPipe": "0"}
    record("r.sep", need("dotnet10"), assembly("Loops"), 3000, options=["--jit-env"],
           env={**os.environ, **own})
    assert_three_to_one(report("r.sep", by="function,line"), "Loops.cs", "Loops.Work(int, int)")
    assert len(list(Path().glob("perf-*.map"))) == 1


def test_dotnet_with_diagnostics_turned_off(assembly):
    with running(need("dotnet10"), assembly("Loops"), FOR_EVER,
                 env={**os.environ, "DOTNET_EnableDiagnostics": "0"}) as child:
        sepctl("record", "-o", "r.sep", "-F", 5000, "-p", child.pid, "-d", 0.3)
    assert "DOTNET_EnableDiagnostics" in json.dumps(report("r.sep")["notes"])


@pytest.mark.parametrize("name, value", [("DOTNET_EnableDiagnostics", "0"), ("TMPDIR", "/missing"),
                                         ("DOTNET_EnableDiagnostics_IPC", "0")])
def test_dotnet_with_no_socket_names_the_cause_and_the_option(assembly, name, value):
    record("r.sep", "env", f"{name}={value}", need("dotnet8"), assembly("Loops"), 300)
    notes = json.dumps(report("r.sep")["notes"])
    assert re.search(f"{name} [^.]*--jit-env", notes) and "stubs" not in notes


@needs_root
@pytest.mark.statistical
def test_dotnet_in_a_container(assembly):
    """Its program, its PDB and its diagnostics socket are all in a /tmp of its own."""
    inside = ('exec 3<"$0" 4<"$1"; mount -t tmpfs none /tmp; mkdir /tmp/dotnet; '
              'mount -c --bind /proc/self/fd/3 /tmp/dotnet; cp /proc/self/fd/4/Loops.* /tmp; '
              f'exec /tmp/dotnet/dotnet /tmp/Loops.dll {FOR_EVER}')
    with running("unshare", "--mount", "--pid", "--kill-child", "sh", "-c", inside,
                 Path(need("dotnet10")).parent, assembly("Loops").parent) as child:
        try:
            assert child.greeting == "ready"
            attach(child)
        finally:
            child.kill()
    assert_three_to_one(report("r.sep", by="function,line"), "Loops.cs", "Loops.Work(int, int)")


@pytest.mark.parametrize("node, options", [("node", ["--jit-env"]), ("new node", [])])
@pytest.mark.statistical
def test_javascript_loops(node, options):
    record("r.sep", need(node), SOURCES / "loops.js", 800, options=["-g", *options])
    assert_three_to_one(report("r.sep", by="function,line"), "loops.js", "work")
    tiers = report("r.sep", by="function,tier")
    assert samples(tiers, function="work", tier="optimized") > 0.8 * samples(tiers, function="work")
    assert samples(report("r.sep", by="stack"), stack=has_frames("main", "work")) > \
        0.95 * samples(tiers, function="work")
    listing = annotation("work")
    assert "// three parts" in listing and "imul" in listing
    assert_jit_code_is_named("r.sep")
    assert_nothing_is_left()


@pytest.mark.statistical
def test_javascript_modules_workers_and_code_inlined_from_another_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("my app")
    (directory / "library.mjs").write_text(
        "\n" * 8 + "export const mix = x => Math.imul(Math.imul(Math.imul(x, x), x), x) + 3 | 0;\n")
    (directory / "main.mjs").write_text("""import { mix } from "./library.mjs";
        import { Worker, isMainThread } from "worker_threads";
        function work(x) { for (let i = 0; i < 1e5; i++) x = mix(x); return x; }
        if (isMainThread) new Worker(new URL(import.meta.url));
        else for (let i = 0, x = 1; i < 600; i++) x = work(x);""")
    result = report(record("r.sep", need("node"), directory / "main.mjs", options=["--jit-env"]),
                    by="function,line")
    # Which file it is cannot always be told, but it is never the outer function's.
    assert samples(result, function="work") > 100
    assert samples(result, function="work", line=9, file=str(directory / "library.mjs")) == \
        samples(result, function="work", line=lambda n: n not in (3, None))
    if int(run(need("node"), "-v").stdout[1:3]) >= 20:
        assert samples(result, function="work", line=9) > 0.2 * samples(result, function="work")
    assert_nothing_is_left()


@pytest.mark.statistical
def test_javascript_does_not_get_the_name_of_later_code_at_its_address():
    record("r.sep", need("node"), "--expose-gc", "--no-compilation-cache", "--no-turbo-inlining",
           SOURCES / "churn.js", 8, frequency=1000)
    result = report("r.sep")
    turns = [samples(result, function=f"turn_{n}") for n in range(8)]
    assert max(turns) < 260 and sum(turns) > 400


@pytest.mark.statistical
def test_node_that_is_interrupted_still_has_names():
    with running(SEPCTL, "record", "-F", 5000, "-o", "r.sep", "--", need("new node"), "-e",
                 """function spin() { for (let i = 0, x = 1; i < 1e6; i++) x = Math.imul(x, i); }
                    while (process.cpuUsage().user < 5e5) spin();
                    console.log("ready");
                    for (;;) spin();""") as child:
        child.send_signal(signal.SIGINT)
        child.communicate()
    assert_jit_code_is_named("r.sep")
    assert "process.exit()" in json.dumps(report("r.sep")["notes"])
    assert_nothing_is_left()


@needs_root
def test_node_in_a_directory_that_it_cannot_write_in(tmp_path_factory):
    """V8 would print its log."""
    output = tmp_path_factory.mktemp("output") / "r.sep"
    result = run("unshare", "--mount", "sh", "-c",
                 'mount --bind -o ro "$PWD" "$PWD" && cd "$PWD" && exec "$@"', "sh",
                 SEPCTL, "record", "--jit-env", "-o", output, "--", need("node"),
                 SOURCES / "loops.js", 200)
    assert result.stdout == "ready\ndone\n"
    functions = report(output, by="pid,function")
    assert functions["rows"][0]["function"] == "work"
    assert not side_files(functions["rows"][0]["pid"])


def test_files_that_the_user_asked_node_for_are_kept():
    result = report(record("r.sep", need("node"), "--perf-prof", SOURCES / "loops.js", 100),
                    by="pid,function")
    pid = result["rows"][0]["pid"]
    assert samples(result, function="work") and Path(f"jit-{pid}.dump").exists()
    assert not side_files(pid)


@pytest.mark.statistical
def test_java_loops(java):
    assert quietly(*java, 1000, options=["-g", "--java-agent"]) == "ready\ndone\n"
    work, mix = "Loops.work(int, int)", "Loops.mix(int, int)"
    result = report("r.sep", by="function,inlined,line")
    assert samples(result, function=work, inlined=mix, line=line_of("Loops.java", "inlined")) > \
        0.5 * samples(result, function=work)
    assert samples(report("r.sep", by="stack"), stack=has_frames("call_stub", work, mix)) > \
        0.5 * samples(result, function=work)
    totals = {mark: float(re.search(rf"([\d.]+)%.*// {mark}", annotation("Loops.work*"))[1])
              for mark in ("three calls", "one call")}
    assert 100 * totals["three calls"] / sum(totals.values()) == pytest.approx(75, abs=5)
    assert_jit_code_is_named("r.sep")
    assert_nothing_is_left()


@pytest.mark.statistical
def test_java_loops_with_nothing_inlined(java):
    record("r.sep", *java, 1000, "flat")
    assert_three_to_one(report("r.sep", by="function,line"), "Loops.java", "Loops.flat(int, int)")


@pytest.mark.parametrize("wrap", [lambda words: ["nice", "-n", 1, "timeout", "600s", *words],
                                  lambda words: ["sh", "-c", shlex.join(words) + " >&2"]])
def test_java_behind_a_plain_wrapper_has_lines(java, wrap):
    record("r.sep", *wrap([*map(str, java), "200", "flat"]))
    assert samples(report("r.sep", by="function,line"), function="Loops.flat(int, int)", line=bool)


@pytest.mark.statistical
@pytest.mark.parametrize("method", ["auto", "fp"])
def test_java_stacks_reach_the_launcher(java, method):
    result = report(record("r.sep", *java, 400, "flat", options=["--stacks", method]), by="stack")
    assert samples(result, stack=has_frames("call_stub", "Loops.flat(int, int)")) > \
        0.95 * samples(result, stack=has_frames("Loops.flat(int, int)")) > 50


def test_the_jdks_other_tools_have_lines():
    record("r.sep", need("javac"), "-J-XX:TieredStopAtLevel=1", "-d", ".", SOURCES / "Loops.java")
    assert samples(report("r.sep", by="module,line"), module="[jit]", line=bool)


@pytest.mark.statistical
def test_java_that_a_script_starts_is_attached_to(java):
    assert quietly(*java, 3000, "flat", options=["-g"]) == "ready\ndone\n"
    result = report("r.sep", by="stack")
    assert share(result, stack=has_frames("JavaMain", "Loops.flat(int, int)")) > 50
    assert "--java-agent" in json.dumps(result["notes"])
    assert_jit_code_is_named("r.sep")
    assert_nothing_is_left()


@needs_root
def test_runtimes_run_as_ever_in_a_sandbox_that_hides_our_files(java, assembly, tmp_path_factory):
    """The script is even called java."""
    tmp, script = tmp_path_factory.mktemp("tmp"), tmp_path_factory.mktemp("bin") / "java"
    commands = [[*java, 1], [need("dotnet10"), assembly("Loops"), 1],
                [need("python"), SOURCES / "loops.py", 1], [need("node"), SOURCES / "loops.js", 1]]
    inside = " && ".join(shlex.join(map(str, words))
                         for words in [["mount", "-t", "tmpfs", "none", tmp], *commands])
    script.write_text(f"#!/bin/sh\nexec unshare --mount sh -c {shlex.quote(inside)} >output 2>&1\n")
    script.chmod(0o755)
    record("r.sep", script, options=["-g", "--jit-env"], env={**os.environ, "TMPDIR": tmp})
    assert Path("output").read_text() == "ready\ndone\n" * 4


@needs_root
def test_java_starts_where_the_agent_cannot_be_loaded(java, tmp_path_factory):
    tmp = tmp_path_factory.mktemp("tmp")
    result = run("unshare", "--mount", "sh", "-c",
                 'mount -t tmpfs -o noexec none "$TMPDIR" && exec "$@"', "sh", SEPCTL, "record",
                 "-o", "r.sep", "--", *java, 1, env={**os.environ, "TMPDIR": tmp})
    assert result.stdout.startswith("ready\ndone\n")


@pytest.mark.statistical
def test_attaching_to_java_gives_names_and_no_lines(java):
    with running(*java, FOR_EVER) as child:
        attach(child)
    assert child.stdout.read() == ""
    result = report("r.sep", by="function,line")
    assert share(result, function="Loops.work(int, int)", line=None) > 70
    assert_jit_code_is_named("r.sep")


@pytest.mark.parametrize("option", ["-Xrs -XX:-UsePerfData", "@options",
                                    "@options -XX:-UsePerfData",
                                    "-XX:+DisableAttachMechanism -XX:-UsePerfData"])
def test_a_jvm_that_would_mind_is_not_signalled(java, option):
    Path("options").write_text("-XX:+DisableAttachMechanism")
    with running(java[0], *option.split(), *java[1:], FOR_EVER) as child:
        sepctl("record", "-o", "r.sep", "-F", 5000, "-p", child.pid, "-d", 0.5)
        assert child.poll() is None
    assert child.stdout.read() == ""


def test_java_can_still_start_after_the_recording_has_ended(java):
    later = 'exec 3<&0; (read -r go <&3; "$@" >output 2>&1) &'
    with subprocess.Popen([SEPCTL, "record", "-o", "r.sep", "--java-agent", "--", "sh", "-c", later,
                           "sh", *map(str, java), "1"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as child:
        child.wait()
        child.communicate(b"go\n")
    wait_until(lambda: Path("output").exists() and Path("output").read_text().count("\n") > 1)
    assert Path("output").read_text() == "ready\ndone\n"


@pytest.mark.statistical
def test_python_functions_are_in_stacks():
    assert quietly(need("python"), SOURCES / "loops.py", 300,
                   options=["-g", "--jit-env"]) == "ready\ndone\n"
    stacks = report("r.sep", by="stack")
    three, one = (samples(stacks, stack=has_frames("py::<module>", caller, "py::count"))
                  for caller in ("py::three_parts", "py::one_part"))
    assert three + one > 0.6 * stacks["samples"]
    assert 100 * three / (three + one) == pytest.approx(75, abs=5)
    first = report("r.sep", "--charge-to", "own", by="function,line")["rows"][0]
    assert (first["function"], first["file"], first["line"]) == \
        ("py::count", str(SOURCES / "loops.py"), None)
    assert_nothing_is_left()


@pytest.mark.parametrize("settings, program", [
    ({}, "sys.setrecursionlimit(10**6); f = lambda n: n and 1 + f(n - 1); print(f(10**5))"),
    ({}, "import threading; threading.stack_size(1 << 18); f = lambda n: n and 1 + f(n - 1); "
         "threading.Thread(target=lambda: print(f(900))).start()"),
    ({}, "import pickle, threading; f, g = pickle.loads(pickle.dumps([sys.setrecursionlimit, "
         "threading.stack_size])); f(10**6); print(pickle.dumps([f, g]), g())"),
    ({"PYTHON_JIT": "1"}, "print(sys._jit.is_enabled())")])
def test_python_prints_the_same_where_trampolines_would_change_it(settings, program):
    command = need("python"), "-c", "import sys; " + program
    bare = run(*command, env={**os.environ, **settings})
    assert quietly(*command, options=["-g", "--jit-env"], env={**os.environ, **settings}) == \
        bare.stdout + bare.stderr
    assert ("PYTHONPERFSUPPORT=1" in json.dumps(report("r.sep")["notes"])) == \
        (bare.stdout != "False\n")


@pytest.mark.parametrize("python", ["python", "/usr/bin/python3"])
@pytest.mark.parametrize("own", [False, True])
def test_python_keeps_its_path_and_its_own_sitecustomize(python, own, tmp_path_factory):
    library = tmp_path_factory.mktemp("library")
    if own:
        (library / "sitecustomize.py").write_text("print('mine')")
    settings = {**os.environ, "PYTHONPATH": library if own else ""}
    command = need(python), "-c", "import sys; print(sys.path, sys.modules.get('sitecustomize'))"
    assert quietly(*command, options=["-g", "--jit-env"], env=settings) == \
        run(*command, env=settings).stdout


@pytest.mark.skipif(not shutil.which("perf"), reason="needs perf")
@pytest.mark.statistical
def test_real_unwind_tables_cross_code_that_cannot_be_read():
    """A perf.data has no code to scan, and a sample in a prologue has no frame pointer yet."""
    run("perf", "record", "-N", "-o", "perf.data", "-e", "cpu-clock:u", "-F", 2000, "-k", "mono",
        "--call-graph", "dwarf,2048", "--", need("node"), "--perf-prof",
        "--perf-prof-unwinding-info", "--no-turbo-inlining", "-e",
        """function leaf(x) { return x + 1 | 0; }
           function middle(x) { for (let i = 0; i < 1e4; i++) x = leaf(x); return x; }
           for (let x = 0; process.cpuUsage().user < 5e5;) x = middle(x);""")
    stacks = report("perf.data", by="stack")
    in_leaf = samples(stacks, stack=lambda frames: frames[-1] == "leaf")
    assert samples(stacks, stack=lambda frames: frames[-2:] == ["middle", "leaf"]) > \
        0.97 * in_leaf > 50


def test_a_waiting_python_program_has_its_functions_too():
    record("r.sep", need("python"), "-c", "import time\ndef nap(): time.sleep(0.5)\nnap()",
           options=["--off-cpu", "-g", "--jit-env"], frequency=1)
    assert samples(report("r.sep", by="stack"), stack=has_frames("py::nap"))


@pytest.mark.parametrize("runtime, attached", [("dotnet", False), ("dotnet", True), ("node", False),
                                               ("java", True)])
def test_a_killed_recording_has_names_and_leaves_nothing(request, runtime, attached,
                                                         tmp_path_factory):
    command, function = {
        "dotnet": lambda: ([need("dotnet10"), request.getfixturevalue("assembly")("Loops")],
                           "Loops.Work(int, int)"),
        "node": lambda: ([need("node"), SOURCES / "loops.js"], "work"),
        "java": lambda: (request.getfixturevalue("java"), "Loops.work(int, int)")}[runtime]()
    tmp = tmp_path_factory.mktemp("tmp")

    def has_names(result):
        return samples(result, stack=has_frames(function)) > 100
    with contextlib.ExitStack() as stack:
        target = ["-p", stack.enter_context(running(*command, FOR_EVER)).pid] if attached else \
            ["--", *command, FOR_EVER]
        child = stack.enter_context(recording_to_kill(
            "-F", 1000, "-g", *target, env={**os.environ, "TMPDIR": tmp}))
        wait_for_report(has_names, by="stack")
        child.kill()
    wait_until(lambda: not list(tmp.glob("sep-*")))
    assert_nothing_is_left()
    assert has_names(report("r.sep", by="stack"))
    if runtime == "dotnet":
        assert samples(report("r.sep", by="function,line"), function=function, line=bool) > 50
