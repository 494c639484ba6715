"""Verdicts for a unit of work: under real harnesses, as a program states it, and for servers."""
import json
import os
import re
import subprocess
import sys

import pytest

import harnesses
import sep
from sep import sepctl

SOURCES = harnesses.SOURCES
SLOWER, FAILED, UNDECIDED = 1, 3, 4
GATE = ("--fail-if-slower", 20)


@pytest.fixture(scope="module")
def google(tmp_path_factory):
    return harnesses.google(tmp_path_factory.mktemp("google"), 0.03)


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    return sep.build(tmp_path_factory.mktemp("worker") / "worker", SOURCES / "worker.c", "-I",
                     sep.ROOT / "include")


def bench(*arguments, status=None):
    result = sepctl("bench", "--format", "json", *arguments, status=status)
    return {**json.loads(result.stdout), "status": result.returncode, "said": result.stderr}


def one(rows, **wanted):
    found, = [row for row in rows
              if all(re.search(text, row[key] or "") for key, text in wanted.items())]
    return found


def timed_rows(command, *options):
    sepctl("record", "-F", 2000, "-o", "r.sep", *options, "--", "sh", "-c", command,
           env={**os.environ, "EFFORT": "20000"})
    return sep.report("r.sep", "--benchmark", "*", by="benchmark,function,line")


def assert_only_the_timed_parts(profile):
    for benchmark, function in ("Changed", "changed"), ("Paused", "steady"):
        rows = [row for row in profile["rows"] if benchmark in row["benchmark"]]
        count = sum(row["samples"] for row in rows)
        own = [row for row in rows if (row["function"] or "").endswith(function)]
        assert count > 20 and sum(row["samples"] for row in own) > 0.7 * count
        assert max(own, key=lambda row: row["samples"])["line"]
    assert sep.share(profile, function=lambda name: "untimed" in (name or "")) < 1


@pytest.mark.statistical
@pytest.mark.parametrize("build", [harnesses.google, harnesses.go, harnesses.pytest_benchmark])
def test_set_up_pauses_and_tear_down_are_left_out(tmp_path, build):
    assert_only_the_timed_parts(timed_rows(build(tmp_path, 0.1), "--benchmarks"))


@pytest.mark.statistical
@pytest.mark.parametrize("flags, more", [
    ("-O0", "--benchmark_format=csv"), ("-s", "--benchmark_format=json"),
    ("-fno-plt", "--benchmark_repetitions=2 --benchmark_color=true")])
def test_other_builds_and_formats(tmp_path, flags, more):
    profile = timed_rows(f"{harnesses.google(tmp_path, 0.05, flags)} {more}", "--benchmarks")
    assert {row["benchmark"] for row in profile["rows"]} == {"Changed", "Paused", "Fixture/Other"}
    if flags != "-s":
        assert_only_the_timed_parts(profile)


def test_record_knows_a_harness_and_leaves_its_terminal(google):
    line = f"'{sep.SEPCTL}' record -q -o r.sep -- {google} --benchmark_filter=Other"
    shown = sep.run("script", "-qec", line, "/dev/null", env={**os.environ, "TERM": "xterm"}).stdout
    assert re.search(r"\033\[0;32mFixture/Other .* ns", shown)
    assert sep.samples(sep.report("r.sep", by="benchmark"), benchmark="Fixture/Other") > 5
    sep.record("plain.sep", "true")
    assert "--benchmarks" in sepctl("report", "plain.sep", "--by", "benchmark", status=1).stderr


def test_output_stays_whole_and_a_survivor_may_go_on_writing():
    script = "seq 300000; echo errors >&2; (sleep 0.5; echo late; touch survived) &"
    result = sepctl("record", "-q", "--benchmarks", "--", "sh", "-c", script)
    assert result.stdout.split() == [*map(str, range(1, 300001)), "late"]
    assert result.stderr.startswith("errors\n")
    sep.wait_until(lambda: os.path.exists("survived"))


@pytest.mark.statistical
def test_a_harness_is_judged_by_the_iteration(google):
    result = bench("--runs", 5, "--warmup", 0, *GATE, "--gate", "cpu-time", "-o", "b",
                   f"env EFFORT=1000 {google}", f"env EFFORT=2000 {google}")
    row = one(result["rows"], benchmark="Changed", function="changed")
    assert result["status"] == SLOWER and "in Changed grew" in result["said"]
    assert row["verdict"] == "slower" and row["change_percent"] == pytest.approx(100, abs=25)
    assert result["per"] == "iteration" and 300 < row["base"] < 5000
    assert one(result["rows"], function="other")["verdict"] in ("no change", "inconclusive")

    sides = ["--base", *(f"b/base-0{n}.sep" for n in range(1, 6)),
             "--new", *(f"b/new-0{n}.sep" for n in range(1, 6))]
    sepctl("compare", *sides, *GATE, "--benchmark", "Fix*", "--gate", "cpu-time")
    assert "Benchmark: Changed" in sepctl("compare", *sides, "--by", "line").stdout
    lines = sepctl("compare", *sides, "--format", "csv").stdout.splitlines()
    assert lines[0].endswith(",benchmark") and lines[1].endswith(",Changed")


def test_output_that_is_held_back_gives_no_rows(google):
    command = f"EFFORT=1000 {google} >out; cat out"
    result = bench("--runs", 3, "--warmup", 0, command, command)
    assert not result["rows"] and [total["event"] for total in result["totals"]] == ["elapsed"] * 3
    assert any("does not show when" in warning["text"] for warning in result["warnings"])


NAMES = """#include <benchmark/benchmark.h>
#include <stdlib.h>
#define NAMED(name) static void name(benchmark::State &state) { \\
    if (!strcmp(#name, getenv("BROKEN") ?: "")) state.SkipWithError("no"); \\
    for (auto _ : state) benchmark::DoNotOptimize(rand()); } BENCHMARK(name);
NAMED(BM) NAMED(BM_mean) NAMED(BM_median) NAMED(BM_cv)
BENCHMARK_MAIN();"""


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    program = sep.build(tmp_path_factory.mktemp("names") / "names", "-lbenchmark",
                        source="#include <string.h>\n" + NAMES, compiler="g++")
    return f"{program} --benchmark_min_time=0.002"


@pytest.mark.statistical
@pytest.mark.parametrize("more", [
    "", "--benchmark_repetitions=2",
    "--benchmark_repetitions=2 --benchmark_report_aggregates_only=true"])
def test_a_benchmark_may_be_named_like_a_statistic(names, more):
    result = bench("--runs", 1, "--warmup", 0, *[f"{names} {more}"] * 2)
    assert {total["benchmark"] for total in result["totals"]} == {
        "BM", "BM_mean", "BM_median", "BM_cv"}


def test_a_benchmark_that_breaks_does_not_pass_the_gate(names):
    result = bench("--runs", 3, "--fail-if-slower", 10000, names, f"env BROKEN=BM_cv {names}",
                   status=UNDECIDED)
    assert "has no result" in result["said"]


def test_go_on_several_numbers_of_cpus(tmp_path):
    command = f"{harnesses.go(tmp_path, 0.001)} -test.bench Paused -test.cpu {os.cpu_count()},1"
    result = bench("--runs", 1, "--warmup", 0, command, command)
    assert len({total["benchmark"] for total in result["totals"]}) == min(os.cpu_count(), 2)


def test_results_that_are_only_quoted_are_no_harness():
    command = r"printf 'BenchmarkOld\t 100\t 25 ns/op\n'"
    assert "per" not in bench("--runs", 3, command, command)


def test_what_the_gate_names_is_checked_first(google):
    other = f"{google} --benchmark_filter=Other"
    assert "no such total" in sepctl("bench", *GATE, "--gate", "misses", "touch ran", "true",
                                     status=2).stderr
    assert "no such benchmark" in sepctl("bench", "--benchmark", "Fix*,Typo", other, other,
                                         status=2).stderr
    assert "one group" in sepctl("bench", "--work", "[0-9]+", "touch ran", "true", status=2).stderr
    assert not os.listdir()


def test_a_failure_and_doubt_have_their_own_statuses():
    sepctl("bench", *GATE, "true", "false", status=FAILED)
    sepctl("bench", "true", "false", status=1)
    assert "finds no number" in sepctl("bench", *GATE, "--work", "([0-9]+)", "true", "true",
                                       status=UNDECIDED).stderr
    sepctl("compare", *GATE, "--base", "missing.sep", "--new", "missing.sep", status=UNDECIDED)


@pytest.mark.statistical
@pytest.mark.parametrize("how, options", [
    ("print", ["--work", "([0-9,]+) iter"]), ("marks", []),
    pytest.param("silent", ["--work-calls", "unit"], marks=sep.needs_root)])
def test_a_program_states_its_work(worker, how, options):
    result = bench("--runs", 4, "--warmup", 0, *GATE, *options, f"{worker} 500000 {how}",
                   f"{worker} 1000000 {how}")
    assert result["status"] == SLOWER and result["per"] == "unit of work"
    assert one(result["rows"], function="^unit")["change_percent"] == pytest.approx(100, abs=25)


@pytest.mark.statistical
@pytest.mark.parametrize("how, reason", [("print", "different amounts"), ("silent", "fixed 0.2 s")])
def test_unknown_work_gets_no_verdict(worker, how, reason):
    result = bench("--runs", 3, "--warmup", 0, *GATE, "-o", "b", f"{worker} 100 {how}",
                   f"{worker} 200 {how}")
    assert result["status"] == UNDECIDED and reason in result["said"] and "--work" in result["said"]
    assert {row["verdict"] for row in result["rows"] + result["totals"]} == {"inconclusive"}
    sides = [word for side in ("base", "new")
             for word in (f"--{side}", *(f"b/{side}-0{n}.sep" for n in (1, 2, 3)))]
    assert "No verdicts" not in sepctl("compare", *sides, "--same-work").stdout


LOAD = """import socket, sys, time
client, end, count = socket.socket(socket.AF_UNIX), time.time() + 0.15, 0
client.connect("socket")
while time.time() < end:
    count += client.send(b"?") and len(client.recv(1))
print(f"  {count} requests in 0.15s")
"""


@pytest.mark.statistical
def test_a_server_is_judged_by_the_request(tmp_path):
    server = sep.build(tmp_path / "server", SOURCES / "server.c")
    (tmp_path / "load.py").write_text(LOAD)
    load = f"{sys.executable} -S load.py"
    result = bench("--runs", 4, "--warmup", 0, *GATE, "--server", f"{server} 500000", "--server",
                   f"{server} 1000000", load)
    assert result["status"] == SLOWER and result["per"] == "request"
    assert one(result["rows"], function="answer")["change_percent"] == pytest.approx(100, abs=25)
    assert not any("python" in (row["module"] or "") for row in result["rows"])
    sep.run("pgrep", "-f", server, status=1)

    os.unlink("socket")
    with subprocess.Popen([server, "500000"]) as running:
        try:
            sep.wait_until(lambda: os.path.exists("socket"))
            result = bench("--runs", 3, "--warmup", 0, *GATE, "-p", running.pid,
                           f"{load} >/dev/null", f"{load} >/dev/null", status=UNDECIDED)
        finally:
            running.kill()
    assert "how many requests" in result["said"] and one(result["rows"], function="answer")["base"]
    assert "no luck" in sepctl("bench", *GATE, "--server", "echo no luck >&2; false", "true",
                               "true", status=FAILED).stderr


@pytest.mark.statistical
def test_a_bench_ends_once_it_is_settled_or_out_of_time(worker):
    result = bench("--until-settled", 60, f"{worker} 100000 once", f"{worker} 400000 once")
    assert len(result["new"]["runs"]) < 10 and result["totals"][0]["verdict"] == "slower"
    result = bench("--until-settled", "1ms", "--margin", 0.1, *[f"{worker} 100000 once"] * 2)
    assert len(result["new"]["runs"]) == 4 and result["test"] == "welch"


@pytest.mark.statistical
def test_history_names_the_commit_and_function(worker):
    os.mkdir("runs")
    assert "takes 8" in sepctl("history", "runs", status=1).stderr
    for commit in reversed(range(1, 17)):
        sep.record(f"runs/{commit}-<b>.sep", worker, 300000 if commit < 10 else 600000, "once")
    found = json.loads(sepctl("history", "runs", "--format", "json").stdout)
    change = max((change for change in found["changes"] if change["event"] == "cpu-clock"),
                 key=lambda change: change["change_percent"])
    assert (change["commit"], change["function"]) == ("10-<b>", "unit")
    assert change["change_percent"] == pytest.approx(100, abs=30)
    assert re.search(r"10-<b> +cpu-clock +\+.* unit", sepctl("history", "runs").stdout)
    sepctl("history", "runs", "-o", "page.html")
    page = open("page.html").read()
    assert page.count("<circle") == 32 and "<b>10-&lt;b&gt;</b>" in page
