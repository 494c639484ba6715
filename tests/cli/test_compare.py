"""bench and compare on real runs. Changes are large, so that verdicts hold on a busy machine."""
import csv
import io
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from sep import build, needs_root, record, run, sepctl, SEPCTL

# SPIN checks the clock every 0.1 ms or so, which is fine enough for these times.
OLD = """#include "spin.h"
SPINNER(steady)
SPINNER(shrinks)
static __attribute__((noinline)) void folded(void) { SPIN(0.015); }
__attribute__((noinline)) void host(void) { folded(); SPIN(0.01); }
__attribute__((noinline)) void edited(void)
{
    SPIN(0.010); /* kept */
    SPIN(0.008); /* grows */
}
static __attribute__((noinline, noclone)) void cloned(double *time, int unused) { SPIN(*time); }
int main(void)
{
    steady(0.02);
    shrinks(0.03);
    host();
    edited();
    cloned(&(double){0.01}, 1);
}
"""
NEW = (OLD.replace("shrinks(0.03)", "shrinks(0.01)")
       .replace("SPIN(0.008)", "SPIN(0.028)")
       .replace("    SPIN(0.010);", "    /* two lines */\n    /* are new */\n    SPIN(0.010);")
       .replace("static __attribute__((noinline)) void folded",
                "static inline __attribute__((always_inline)) void folded")
       .replace("noinline, noclone", "noinline"))
FAST = ("--source", "timer", "-F", 5000)


class Bench:
    def __init__(self, directory):
        self.old = build(directory / "old", "-fno-omit-frame-pointer", source=OLD)
        self.new = build(directory / "renamed", "-fno-omit-frame-pointer", source=NEW)
        # Copies of stacks at this rate would overflow on a busy machine, and stop all verdicts.
        self.result = json.loads(sepctl("bench", *FAST, "--stacks", "fp", "--runs", 7, "--format",
                                        "json", self.old, self.new, cwd=directory).stdout)
        self.base = sorted(directory.glob("bench000/base-*.sep"))
        self.later = sorted(directory.glob("bench000/new-*.sep"))

    def compare(self, *options, **more):
        return sepctl("compare", "--base", *self.base, "--new", *self.later, *options, **more)

    def json(self, *options):
        return json.loads(self.compare("--format", "json", *options).stdout)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("bench"))


def compare(base, new, *options):
    return json.loads(sepctl("compare", "--base", *base, "--new", *new, "--format", "json",
                             *options).stdout)


def row(result, function, **wanted):
    [found] = [each for each in result["rows"] if each["function"] == function
               and all(each[key] == value for key, value in wanted.items())]
    return found


def topics(result):
    return {warning["topic"] for warning in result["warnings"]}


@pytest.mark.statistical
def test_changes_are_found_in_time_and_blamed_on_their_functions(bench):
    result = bench.result
    assert (result["test"], len(bench.base), len(bench.later)) == ("paired", 7, 7)
    assert "drift" not in topics(result)
    shrinks, edited = row(result, "shrinks"), row(result, "edited")
    assert (shrinks["verdict"], edited["verdict"]) == ("faster", "slower")
    assert shrinks["change_percent"] == pytest.approx(-67, abs=8)
    assert edited["change_percent"] == pytest.approx(111, abs=30)
    assert edited["low"] < edited["change_percent"] < edited["high"]
    assert row(result, "steady")["change_percent"] == pytest.approx(0, abs=15)
    assert [total["event"] for total in result["totals"]][-1] == "elapsed"


@pytest.mark.statistical
def test_functions_match_across_renamed_binaries_and_clones(bench):
    assert re.search(r"cloned\.(isra|constprop)", run("nm", bench.new).stdout)
    cloned = row(bench.result, "cloned")
    assert cloned["module"] == "old -> renamed"
    assert cloned["change_percent"] == pytest.approx(0, abs=20)


@pytest.mark.statistical
def test_an_inlined_function_keeps_its_samples(bench):
    folded = row(bench.result, "folded")
    assert folded["verdict"] != "faster" and folded["remark"] == "now inlined into host"
    assert folded["change_percent"] == pytest.approx(0, abs=20)
    assert row(bench.result, "host")["change_percent"] == pytest.approx(0, abs=20)


@pytest.mark.statistical
def test_without_debug_information_inlining_is_no_speed_up():
    source = OLD.replace("steady(0.02);", "").replace("shrinks(0.03);", "").replace("edited();", "")
    inlined = source.replace("static __attribute__((noinline)) void folded", "static void folded")
    programs = [build(name, "-g0", source=text) for name, text in (("a", source), ("b", inlined))]
    result = json.loads(sepctl("bench", *FAST, "--runs", 5, "--format", "json",
                               *(f"./{program}" for program in programs)).stdout)
    assert row(result, "folded")["new"] == 0
    assert row(result, "folded")["verdict"] == row(result, "host")["verdict"] == "inconclusive"


def test_compare_agrees_with_bench_whatever_the_order_of_files(bench):
    assert compare(bench.base[::-1], bench.later)["rows"] == bench.result["rows"]


@pytest.mark.statistical
def test_lines_are_shown_old_beside_new(bench):
    lines = {each["base_line"]["line"]: each for each in bench.json("--by", "line")["rows"]
             if each["function"] == "edited" and each["base_line"]}
    kept, grows = lines[8], lines[9]
    assert (kept["new_line"]["line"], grows["new_line"]["line"]) == (10, 11)
    assert kept["change_percent"] == pytest.approx(0, abs=20) and grows["verdict"] == "slower"
    assert re.search(r"old.c:9 +SPIN\(0.008\).*renamed.c:11 +SPIN\(0.028\)",
                     bench.compare("--by", "line").stdout)
    narrow = bench.compare("--by", "line", env={**os.environ, "COLUMNS": "80"}).stdout
    assert re.search(r"\d% +old.c:9 +SPIN\(0.008\).*renamed.c:11 +SPIN\(0.028\)", narrow)
    assert re.search(r"folded, .*:\d+: now inlined into host", narrow)


@pytest.mark.statistical
def test_stacks_callers_and_modules(bench):
    stacks = {tuple(each["stack"][-2:]): each for each in bench.json("--by", "stack")["rows"][::-1]}
    assert stacks["main", "shrinks"]["verdict"] == "faster"
    assert stacks["host", "folded"]["change_percent"] == pytest.approx(0, abs=20)
    assert row(bench.json("--by", "inclusive"), "host")["base"] == pytest.approx(25e6, rel=0.25)
    whole = row(bench.json("--by", "module"), None, module="old -> renamed")
    assert whole["change_percent"] == pytest.approx(0, abs=15)


@pytest.mark.statistical
def test_verdicts_say_what_was_missed_or_would_settle_it(bench):
    same = ("compare", "--base", *bench.base, "--new", *bench.base, "--function", "steady")
    assert re.search(r"steady.*no change \(up to [\d.]+% could be missed\)", sepctl(*same).stdout)
    assert re.search(r"steady.*inconclusive \(needs about [\d,]+ runs\)",
                     sepctl(*same, "--margin", "0.1%").stdout)


@pytest.mark.statistical
def test_too_few_runs_give_differences_and_no_verdict(bench):
    result = compare(bench.base[:1], bench.later[:1])
    assert {each["verdict"] for each in result["rows"] + result["totals"]} == {"inconclusive"}
    assert row(result, "shrinks")["change_percent"] < -40 and row(result, "shrinks")["low"] is None
    assert "runs" in topics(result)
    assert "cannot judge" in sepctl("compare", "--base", bench.base[0], "--new", bench.later[0],
                                    "--fail-if-slower", 5, status=4).stderr


def test_a_damaged_run_is_not_a_fast_run(bench):
    whole = bench.later[0].read_bytes()
    Path("cut.sep").write_bytes(whole[:-20])
    result = compare(bench.base, ["cut.sep", *bench.later[1:]])
    assert {each["verdict"] for each in result["rows"]} == {"inconclusive"}


def test_a_run_given_twice_is_refused(bench):
    shutil.copy(bench.base[0], "copy.sep")
    assert "same run" in sepctl("compare", "--base", *bench.base, "copy.sep", "--new", *bench.later,
                                status=1).stderr


def test_separate_recordings_warn_of_drift_and_name_what_differed(bench):
    result = compare(bench.base, [record("alone.sep", bench.new, frequency=2000,
                                         options=["--source", "timer"])])
    assert result["test"] == "welch" and "drift" in topics(result)
    assert any("sampling rate: 5000" in warning["text"] for warning in result["warnings"])
    conditions = result["new"]["runs"][0]["conditions"]
    assert conditions["aslr"] == "on" and 0 <= conditions["other_load_percent"] <= 100


def test_different_events_are_refused(bench):
    record("user.sep", bench.old, options=["-e", "cpu-clock:u"])
    assert "not comparable" in sepctl("compare", "--base", *bench.base, "--new", "user.sep",
                                      status=1).stderr


@pytest.mark.statistical
def test_fail_if_slower(bench):
    result = bench.compare("--function", "edited", "--fail-if-slower", "20%", "--format", "json",
                           status=1)
    assert "slower by more than 20%" in result.stderr and json.loads(result.stdout)["rows"]
    bench.compare("--fail-if-slower", 1000)


@pytest.mark.statistical
def test_markdown_and_csv(bench):
    markdown = bench.compare("--format", "Markdown").stdout
    assert re.search(r"^\| `edited` \|.*\| \*\*slower\*\* \|", markdown, re.M)
    rows = list(csv.DictReader(io.StringIO(bench.compare("--format", "csv").stdout)))
    assert float(row({"rows": rows}, "shrinks")["low"]) == row(bench.result, "shrinks")["low"]


@pytest.mark.statistical
def test_report_on_several_runs_gives_means_and_intervals(bench):
    result = json.loads(sepctl("report", *bench.base, "--by", "function", "--format",
                               "json").stdout)
    steady = row(result, "steady")
    assert steady["mean"] == pytest.approx(row(bench.result, "steady")["base"], abs=1)
    assert steady["low"] < steady["mean"] < steady["high"]
    assert re.search(r"ms +\+/-[\d.]+%.*steady", sepctl("report", *bench.base).stdout)


@pytest.mark.statistical
def test_static_namesakes_stay_apart():
    for name in "one", "two":
        Path(f"{name}.c").write_text(f"""#include "spin.h"
static __attribute__((noipa)) void work(double time) {{ SPIN(time); }}
void {name}(double time) {{ work(time); }}""")
    build("both", "one.c", "two.c", source="""void one(double), two(double);
int main(int count) { one(0.01); two(0.01 * count * count); }""")
    result = json.loads(sepctl("bench", *FAST, "--runs", 5, "--format", "json", "./both",
                               "./both more").stdout)
    assert row(result, "work", file="two.c")["verdict"] == "slower"
    assert row(result, "work", file="one.c")["change_percent"] == pytest.approx(0, abs=20)


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
@pytest.mark.statistical
def test_jit_functions_match_across_tiers_and_moved_lines():
    script = "function hot(n) { let x = 1; while (n--) x = (x * 31 + n) | 0; return x; }\nhot(%d);"
    Path("a.js").write_text(script % 10_000_000)
    Path("b.js").write_text("\n\n" + script % 40_000_000)
    hot = row(compare([record("a.sep", "node", "a.js")], [record("b.sep", "node", "b.js")]), "hot")
    assert hot["module"] == "[jit]" and hot["new"] > 2 * hot["base"] > 0


def test_heap_recordings(bench):
    build("grab", source="""#include <stdlib.h>
__attribute__((noipa)) void same(void) { void *volatile block = malloc(1000); free(block); }
__attribute__((noipa)) void leak(int size) { void *volatile block = malloc(size); }
int main(int count) { for (int i = 0; i < 100; i++) same(), leak(100 * count); }""")
    base, new = ["a0.sep", "a1.sep", "a2.sep"], ["b0.sep", "b1.sep", "b2.sep"]
    for name in base + new:
        sepctl("heap", "-o", name, "--", "./grab", *["more"] * (name in new))
    result = compare(base, new)
    leak, same = row(result, "leak", event="leaked"), row(result, "same", event="allocated")
    assert (leak["base"], leak["new"], leak["verdict"]) == (10000, 20000, "slower")
    assert (same["unit"], same["change_percent"], same["verdict"]) == ("bytes", 0, "no change")
    assert "not comparable" in sepctl("compare", "--base", *base, "--new", *bench.later,
                                      status=1).stderr


def test_the_change_is_that_of_the_figures_shown():
    """One large run raises the mean, though the geometric mean falls."""
    build("grab", source="""#include <stdlib.h>
int main(int count, char **words) { void *volatile block = malloc(atoi(words[1])); }""")
    sizes = {"base": [2000, 2000, 2000], "new": [200, 200, 7100]}
    os.mkdir("runs")
    for side in sizes:
        for number, size in enumerate(sizes[side]):
            sepctl("heap", "-o", f"runs/{side}-{number}.sep", "./grab", size)
    base, new = (sorted(Path("runs").glob(f"{side}-*")) for side in sizes)
    page = json.loads(re.search(r'id="data">(.*?)</script>', sepctl("html", "runs").stdout)[1])
    for result in compare(base, new), page["comparisons"][0]:
        main = row(result, "main", event="allocated")
        assert (main["base"], main["new"], main["change_percent"]) == (2000, 2500, 25)
        assert main["low"] < 0 < 25 < main["high"] and main["verdict"] == "inconclusive"
    for name in "text", "markdown":
        assert re.search(r"main\W+1\.95 KiB\W+2\.44 KiB[ |]+\+25\.0%",
                         sepctl("compare", "--base", *base, "--new", *new, "--format", name).stdout)


def test_every_row_agrees_with_itself(bench):
    for each in bench.result["rows"] + bench.result["totals"]:
        if each["base"]:
            assert each["change_percent"] == pytest.approx(100 * (each["new"] / each["base"] - 1),
                                                           abs=0.01)
        if each["low"] is not None:
            assert each["low"] <= each["change_percent"] <= each["high"]
            assert each["remark"] or (each["verdict"] == "slower") == (each["low"] > 0)
            assert each["remark"] or (each["verdict"] == "faster") == (each["high"] < 0)


def test_a_gate_whose_filter_matches_nothing_does_not_pass(bench):
    assert "no sample matches" in bench.compare("--function", "misspelt", "--fail-if-slower", 5,
                                                status=4).stderr


@needs_root
@pytest.mark.statistical
def test_off_cpu_recordings():
    build("nap", source="""#include <unistd.h>
__attribute__((noipa)) int nap(int time) { return usleep(time) + 1; }
int main(int count) { return !nap(10000 * count * count); }""")
    # A timer may fire late on a busy host. Among so few rows, three such runs leave the verdict.
    result = sepctl("bench", "--off-cpu", "--event", "blocked", "--by", "inclusive", "--format",
                    "json", "-F", 100, "./nap", "./nap more")
    nap = row(json.loads(result.stdout), "nap", event="blocked")
    assert nap["verdict"] == "slower" and nap["base"] > 7e6 and nap["new"] > 30e6


def test_rounds_are_shuffled_prepared_pinned_and_laid_out_afresh():
    cpu = max(os.sched_getaffinity(0))
    note = ("echo {} ${{#SEP_PADDING}} $(grep stack /proc/self/maps | cut -d- -f1) "
            "$(grep Cpus_allowed_list /proc/self/status | cut -f2) >> log; echo noise")
    result = run("setarch", "-R", SEPCTL, "bench", *FAST, "--runs", 8, "--pin", cpu, "--prepare",
                 "echo prepared >> log", "--format", "json", "-o", "kept", *map(note.format, "abc"))
    assert len(json.loads(result.stdout)["others"]) == 1 and "noise" not in result.stderr
    lines = Path("log").read_text().splitlines()
    assert lines[::2] == ["prepared"] * 27
    names, paddings, stacks, cpus = zip(*map(str.split, lines[1::2]))
    rounds = [names[i:i + 3] for i in range(0, 27, 3)]
    assert all(sorted(each) == list("abc") for each in rounds) and len(set(rounds)) > 1
    assert rounds[2::2] == [each[::-1] for each in rounds[1::2]]
    assert len(set(paddings)) > 20 and len(set(stacks)) > 20 and set(cpus) == {str(cpu)}
    assert len(list(Path("kept").iterdir())) == 24
    assert "exists" in sepctl("bench", "-o", "kept", "true", "true", status=1).stderr


@pytest.mark.statistical
def test_an_outlying_run_is_pointed_out():
    build("spin", source='#include "spin.h"\nint main(int n) { SPIN(n > 1 ? 0.3 : 0.01); }')
    runs = [record(f"{i}.sep", "./spin", *["long"] * (i == 2)) for i in range(6)]
    assert any(warning["text"].startswith("2.sep is an outlier")
               for warning in compare(runs, runs)["warnings"])


@pytest.mark.parametrize("arguments, cause", [
    (["true", "echo the reason >&2; exit 7"], "the reason"),
    (["true", "./missing"], "missing"),
    (["--prepare", "false", "true", "true"], "'false' failed"),
])
def test_a_failure_stops_the_bench(arguments, cause):
    result = sepctl("bench", *arguments, status=1)
    assert cause in result.stderr and not result.stdout
    assert not list(Path().iterdir())


@pytest.mark.parametrize("arguments", [
    ["bench", "true"], ["bench", "true", " "], ["bench", "--runs", "0", "true", "true"],
    ["bench", "--fail-if-slower", "much", "true", "true"], ["bench", "-a", "true", "true"],
    ["bench", "--runs", "2", "--fail-if-slower", "5", "true", "true"],
    ["bench", *["--prepare", "true"] * 3, "true", "true"],
    ["compare", "--base", "a.sep"], ["compare", "a.sep", "b.sep", "c.sep"],
])
def test_usage_errors(arguments):
    assert sepctl(*arguments, status=2).stderr
    assert not list(Path().iterdir())
