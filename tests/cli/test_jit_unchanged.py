"""Node, Java, .NET and Python behave under `record` as they do without it."""
import ctypes
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from runtimes import SOURCES, need
from sep import SEPCTL, needs_root, record, report, run, samples, sepctl, wait_until

LOOPS = SOURCES / "loops.js"


@pytest.fixture(params=["node", "new node"])
def node(request, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(need(request.param)).parent}:{os.environ['PATH']}")
    return "node"


@pytest.fixture
def output(tmp_path_factory):
    return tmp_path_factory.mktemp("output") / "r.sep"


def recorded(output, *command, options=("-g",), **more):
    """What the command prints on both streams, without the report."""
    result = sepctl("record", "--force", "-o", output, *options, "--", *command, **more)
    return result.stdout.split(f"{output}: ")[0] + result.stderr.split(f"{output}: ")[0]


def assert_prints_the_same(output, *command, **more):
    plain = run(*command, **more)
    assert plain.stdout and recorded(output, *command, **more) == plain.stdout + plain.stderr


def notes(recording):
    return json.dumps(report(recording)["notes"])


def script(path, text):
    Path(path).write_text(text)
    Path(path).chmod(0o755)
    return f"./{path}"


@pytest.mark.parametrize("options", [[], ["-g"]])
def test_a_script_sees_no_settings_and_no_files_of_ours(output, options, tmp_path_factory):
    given = {"PATH": os.environ["PATH"], "TMPDIR": str(tmp_path_factory.mktemp("tmp"))}
    command = script("look", '#!/bin/sh\nenv; ls -A "$TMPDIR"')
    assert recorded(output, command, options=options, env=given) == run(command, env=given).stdout


def test_node_and_its_children_and_workers_see_nothing_of_ours(node, output):
    Path("app.js").write_text("""
        const { Worker, isMainThread } = require("worker_threads");
        const { _, ...variables } = process.env;
        require("fs").writeSync(1, JSON.stringify(
          [process.execArgv, process.argv, variables, Object.keys(require.cache)]));
        if (isMainThread && !process.send)
          new Worker(__filename).on("exit", () =>
            new Worker(__filename, { execArgv: process.execArgv }).on("exit", () =>
              require("child_process").fork(__filename)));""")
    assert_prints_the_same(output, node, "--no-warnings", "app.js", "--log")


@pytest.mark.parametrize("command", [
    lambda: ["node", LOOPS, 200, "--test"],
    lambda: ["timeout", 600, "env", "A=b", "node", "--no-warnings", LOOPS, 200],
    lambda: ["sh", "-c", f"exec node {LOOPS} $((100 + 100))"],
    lambda: [script("tool", "#!/usr/bin/env node\n" + LOOPS.read_text()), 200],
    lambda: ["sh", "-c",
             script("tool", f"#!{shutil.which('node')}\n{LOOPS.read_text()}") + " 200"]])
def test_an_ordinary_node_program_has_names_and_makes_no_files_here(node, output, command):
    words, libc = command(), ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as made:
        assert libc.inotify_add_watch(made.fileno(), b".", 0x100) > 0  # IN_CREATE
        assert recorded(output, *words) == "ready\ndone\n"
        assert made.read(4096) is None
    result = report(output, by="pid,function")
    pid = next(row["pid"] for row in result["rows"] if row["function"] == "work")
    assert not Path(f"/tmp/perf-{pid}.map").exists()


@pytest.mark.parametrize("wrap", [lambda words: words,
                                  lambda words: ["sh", "-c", shlex.join(words)],
                                  lambda words: ["sh", "-c", 'node "$@"', *words]])
def test_nodes_snapshots_work_both_ways(node, output, wrap):
    Path("app.js").write_text(
        "require('v8').startupSnapshot.setDeserializeMainFunction(() => console.log('woken'))")
    recorded(output, *wrap([node, "--snapshot-blob", "s.blob", "--build-snapshot", "app.js"]))
    assert_prints_the_same(output, *wrap([node, "--snapshot-blob", "s.blob"]))


def test_nodes_compile_cache_is_the_usual_one(output):
    command = need("new node"), LOOPS, 1
    run(*command, env={**os.environ, "NODE_COMPILE_CACHE": "plain"})
    recorded(output, *command, env={**os.environ, "NODE_COMPILE_CACHE": "ours"})
    assert os.listdir("ours") == os.listdir("plain") != []


@pytest.mark.parametrize("options", [[], ["-g"]])
def test_code_caches_pass_between_plain_and_recorded_runs(node, output, options):
    Path("app.js").write_text("require('./library.js')")
    Path("library.js").write_text("""const fs = require("fs"), vm = require("vm");
        const { Worker, isMainThread } = require("worker_threads");
        const ways = { script: given => new vm.Script("1", given),
                       function: given => vm.compileFunction("2", [], given) };
        if (process.argv[2]) {
          fs.writeFileSync("script", ways.script().createCachedData());
          fs.writeFileSync("function", ways.function({ produceCachedData: true }).cachedData);
        } else {
          for (const name in ways)
            fs.writeSync(1, `${ways[name]({ cachedData: fs.readFileSync(name) })
                                 .cachedDataRejected} `);
          if (isMainThread) new Worker(__filename);
          else fs.writeSync(1, `${require("v8").cachedDataVersionTag()}`);
        }""")
    run(node, "app.js", "write")
    plain = run(node, "app.js").stdout
    assert plain.startswith("false " * 4)
    assert recorded(output, node, "app.js", options=options) == plain
    assert not recorded(output, node, "app.js", "write", options=options)
    assert run(node, "app.js").stdout == plain


def beside_stale_maps(pids, output, *arguments):
    """Records in namespaces of its own, where /tmp holds another user's maps."""
    setup = ('exec 3<"$0" 4<"$1" 5<"$2"; mount -t tmpfs none /tmp; cp /proc/self/fd/3 /tmp/sepctl; '
             'cp /proc/self/fd/4 /tmp/loops.js; cd /tmp; shift 2; '
             f'for pid in {pids}; do : >perf-$pid.map; done; '
             'setpriv --reuid 65534 --regid 65534 --clear-groups '
             '--inh-caps +perfmon --ambient-caps +perfmon ./sepctl record "$@" && '
             'cp *.sep /proc/self/fd/5/r.sep')
    return run("unshare", "-mpf", "--mount-proc", "sh", "-c", setup, SEPCTL, LOOPS, output.parent,
               *arguments, "node", "loops.js", 200, env={"PATH": os.environ["PATH"]}).stdout


@needs_root
@pytest.mark.parametrize("words", [["--"], ["--", "timeout", 600], ["--jit-env", "--"]])
def test_node_runs_where_its_map_would_be_another_users(output, words):
    need("node")
    assert beside_stale_maps("$(seq 200)", output, *words) == "ready\ndone\n"
    assert "Remove the stale maps" in notes(output)


@needs_root
def test_a_stale_map_with_another_pid_costs_node_no_names(output):
    need("node")
    beside_stale_maps(30000, output, "--")
    assert samples(report(output), function="work")


def test_node_under_its_permission_model(output):
    assert_prints_the_same(output, need("new node"), "--permission", "-p", "process.execArgv")


@needs_root
def test_a_node_that_a_script_starts_where_it_cannot_write(node, output):
    command = script("start",
                     f'#!/bin/sh\nmount -t tmpfs -o ro none /mnt && cd /mnt && node {LOOPS} 200')
    assert recorded(output, "unshare", "--mount", command) == "ready\ndone\n"


@needs_root
def test_node_starts_where_a_jitdump_could_not_be_mapped(node, output):
    result = run("unshare", "--mount", "sh", "-c",
                 'mount -t tmpfs -o noexec none /mnt && TMPDIR=/mnt exec "$@"', "sh",
                 SEPCTL, "record", "-o", output, "--", node, LOOPS, 200)
    assert result.stdout == "ready\ndone\n" and samples(report(output), function="work")


@pytest.mark.parametrize("text", [
    f"#!/bin/sh\nexec node {LOOPS} 200",
    f"#!/usr/bin/env node\nrequire('child_process').execSync('node {LOOPS} 200')"],
    ids=["wrapper", "as npm run does"])
def test_a_node_that_a_script_starts_names_the_option(node, output, text):
    command = script("start", text)
    assert "'sepctl record --jit-env' names it" in notes(record(output, command))
    assert samples(report(record("asked.sep", command, options=["--jit-env"])), function="work")


@pytest.mark.parametrize("start", ["read go; exec node app.js", "node app.js $(read go)"])
def test_a_node_that_starts_after_the_recording_leaves_nothing(node, output, start,
                                                               tmp_path_factory):
    """It hides its arguments and starts a worker, which needs our files if it was given any."""
    tmp = tmp_path_factory.mktemp("tmp")
    Path("app.js").write_text("""process.title = "app"; console.log(process.pid);
        new (require("worker_threads").Worker)("console.log('worked')", { eval: true });""")
    with subprocess.Popen([SEPCTL, "record", "-d", "0.05", "-o", output, "--", "sh", "-c", start],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          text=True, env={**os.environ, "TMPDIR": tmp}) as child:
        assert "waiting for the command" in child.stderr.readline()
        pid, worked, *_ = child.communicate("go\n", timeout=180)[0].split()
    assert (worked, child.returncode, os.listdir()) == ("worked", 0, ["app.js"])
    assert not Path(f"/tmp/perf-{pid}.map").exists()
    wait_until(lambda: not os.listdir(tmp))


@pytest.fixture(scope="module")
def jar(tmp_path_factory):
    directory = tmp_path_factory.mktemp("java")
    (directory / "Look.java").write_text(
        "class Look { public static void main(String[] words) {"
        "System.out.println(new java.util.TreeSet<>(System.getenv().keySet())); } }")
    run(need("javac"), "-J-XX:TieredStopAtLevel=1", "Look.java", cwd=directory)
    run(need("jar"), "cfe", "look.jar", "Look", "Look.class", cwd=directory)
    return directory / "look.jar"


def test_java_sees_none_of_our_variables(jar, output):
    assert_prints_the_same(output, need("java"), "-XX:+PrintCommandLineFlags", "-jar", jar)


ARCHIVE = "-XX:ArchiveClassesAtExit=h.jsa"


@pytest.mark.parametrize("words, given", [
    (ARCHIVE, {}), ("@outer", {}), ("", {"JDK_JAVA_OPTIONS": "@outer"}),
    ("", {"JAVA_TOOL_OPTIONS": ARCHIVE}), ("$MINE", {"MINE": ARCHIVE}),
    ("-Xshare:dump -XX:SharedArchiveFile=h.jsa -XX:SharedClassListFile=empty", {})])
def test_java_writes_a_class_archive_that_a_plain_run_can_use(jar, output, words, given):
    Path("outer").write_text("# it's nested\n-XX:VMOptionsFile=inner")
    Path("inner").write_text(ARCHIVE)
    Path("empty").touch()
    recorded(output, "sh", "-c", f"{need('java')} {words} -jar {jar}", env={**os.environ, **given})
    assert_prints_the_same(output, need("java"), "-Xshare:on", "-XX:SharedArchiveFile=h.jsa",
                           "-jar", jar)


def test_python_is_as_it_was_and_the_report_names_the_option(output):
    assert_prints_the_same(output, need("python"), "-c", """if True:
        import os, pickle, sys
        sum(range(10**7))
        print(pickle.dumps(sys.setrecursionlimit), sys.setrecursionlimit,
              sys.is_stack_trampoline_active(), sorted(os.environ))""")
    assert "--jit-env" in notes(output)
