"""sepctl html, in real browsers.

SEP_WALK_STEPS lengthens the random walks through the pages, and SEP_WALK_SEED makes others.
"""
import json
import os
import random
import re
import shutil
from pathlib import Path
from urllib.parse import urlencode

import pytest

from browser import (DOWN, END, ENTER, ESCAPE, HOME, LEFT, RIGHT, SHIFT, TAB, UP, Chromium,
                     Firefox)
from figures import KEPT, Screen, answer, check, figured, files_of
from sep import build, needs_root, record, run, sepctl
from test_sharing import hostile  # noqa: F401

pytest.importorskip("selenium")
HOSTILE = "</script><img src=x onerror=alert(1)>"
STEPS = int(os.environ.get("SEP_WALK_STEPS", 6))
SEED = os.environ.get("SEP_WALK_SEED", "")
# The versions of each page, and its options.
PAGES = {
    **{name: ([name], []) for name in ("flat.sep", "stacks.sep", "waits.sep", "heap.sep", "jit.sep",
                                       "memory.sep", "topdown.sep", "perf.data")},
    "charged": (["stacks.sep"], ["--charge-to", "own"]),
    "raw": (["topdown.sep"], ["--raw"]),
    "raw waits": (["waits.sep"], ["--raw"]),
    "two": (["stacks.sep", "bench/new-01.sep"], []),
    "bench": (["bench/base-*", "bench/new-*"], []),
}
# Allocations are exact, so this program gives the same figures on any machine.
LEDGER = f"""#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
#include <vector>
#define APART __attribute__((noipa))
void *volatile kept;
void odd(int n), left(), right();
APART void even(int n) {{
    if (n) odd(n - 1);
    else free(kept = malloc(9000));
    kept = 0;
}}
APART void odd(int n) {{ even(n - 1); kept = 0; }}
APART void leak() {{
    kept = malloc(LEAK); /* {HOSTILE} */
    kept = 0;
}}
APART void grow() {{
    std::vector<long> numbers;
    for (int i = 0; i < 100; i++)
        numbers.push_back(i);
}}
APART void deep(int n) {{ if (n) deep(n - 1); else free(kept = malloc(40000)); kept = 0; }}
APART void *clerk(void *) {{
    pthread_setname_np(pthread_self(), "clerk");
    void *volatile block = malloc(1 << 20);
    usleep(40000);
    free(block);
    return 0;
}}
int main() {{
    pthread_t thread;
    even(6);
    leak();
    grow();
    left(), right();
    pthread_create(&thread, 0, clerk, 0);
    pthread_join(thread, 0);
    usleep(40000);
    deep(450);
    return 0;
}}
"""
NAMESAKE = """#include <stdlib.h>
__attribute__((noipa)) static void *take() { void *volatile block = malloc(%d); return block; }
void %s() { free(take()); }
"""


@pytest.fixture(scope="module", params=[Chromium, Firefox])
def browser(request):
    if not shutil.which(request.param.PROGRAM):
        pytest.skip(f"needs {request.param.PROGRAM}")
    browser = request.param()
    yield browser
    browser.close()


@pytest.fixture(scope="session")
def ledger(tmp_path_factory):
    """A bench of two builds with other names. In the second, a line is edited and has moved."""
    directory = tmp_path_factory.mktemp("ledger")
    for name, size in ("left", 300), ("right", 700):
        (directory / name).mkdir()
        (directory / name / "part.cpp").write_text(NAMESAKE % (size, name))
    (directory / "runs").mkdir()
    for side, source in (("base", LEDGER.replace("LEAK", "100000")),
                         ("new", "\n\n" + LEDGER.replace("LEAK", "300000"))):
        (directory / "ledger.cpp").write_text(source)
        program = build(directory / f"{side}-ledger", *directory.glob("**/*.cpp"),
                        "-pthread", compiler="g++")
        for number in range(3):
            sepctl("heap", "-o", directory / f"runs/{side}-{number}.sep", program)
    for name, inputs in (("one", ["runs/base-0.sep"]), ("runs", ["runs"]),
                         ("two", ["runs/base-0.sep", "runs/new-0.sep"])):
        said = sepctl("html", *inputs, "-o", f"{name}.html", cwd=directory).stderr
        assert "embeds source" in said
    return directory


def open_kept(browser, name, state="", *options):
    sepctl("html", KEPT / name, *options, "--search-sources", KEPT / "sources", "--force", "-o",
           "page.html")
    browser.open("page.html", state)


def row_of(rows, name):
    [row] = [row for row in rows if name in row]
    return row


def find(browser, view, function):
    browser.press(view, "/", function, ENTER, ENTER)


def take_step(browser, screen, chance, view):
    def rows(*last):
        return [chance.choice([DOWN, DOWN, UP, RIGHT, LEFT, END, HOME]) for _ in range(3)] + [*last]

    def choose(menu):
        names = [name for name in screen.menus.get(menu, []) if menu != "Lanes" or name != "core"]
        if names:
            browser.choose(menu, chance.choice(names))

    def pick_lane():
        names = [name for name, in browser.rows("#lane-names tr")]
        wanted = [n for n, name in enumerate(names) if name[0] not in "[⋯"]
        if wanted:
            browser.press("l", HOME, DOWN * chance.choice(wanted), ENTER, "l")

    chance.choice([
        lambda: browser.drag("#axis", *sorted([chance.random() / 2, chance.uniform(0.3, 0.99)])),
        lambda: browser.press("r", f"{chance.uniform(0, 0.05):.4f}-", ENTER, "r", ESCAPE),
        lambda: (browser.press("l"), browser.press(LEFT * 5, holding=SHIFT),
                 browser.press(RIGHT, "l")),
        pick_lane, lambda: (choose("Lanes"), pick_lane()), lambda: browser.press(ESCAPE),
        lambda: browser.press("v", "e"), lambda: (choose("Event"), choose("Idle waits")),
    ])()
    browser.press(view)
    if view == "2":
        screen = Screen(browser, screen.versions, screen.options)
        choose("Group by")
        if chance.random() < 0.4:
            choose("then")
    elif view in "57":
        browser.press(chance.choice("134"), *rows("c" if view == "5" else "s"), view)
    else:
        browser.press(*rows(*[ENTER] * (view in "346")))


@pytest.mark.parametrize("name", PAGES)
def test_every_figure_is_the_command_lines(browser, name):
    versions, options = [KEPT / version for version in PAGES[name][0]], PAGES[name][1]
    chance = random.Random(f"{name} {type(browser).__name__} {SEED}")
    inputs = [KEPT / "bench"] if name == "bench" else versions
    if name == "perf.data":
        options = ["--search-binaries", KEPT]
    sepctl("html", *inputs, *options, "--search-sources", KEPT / "sources", "-o", "page.html")
    has_stacks = bool(answer("report", "--total", *options, *files_of(versions[0]))["rows"])
    browser.open("page.html")
    screen, views, checks = Screen(browser, versions, options), [], 0
    for _ in range(STEPS):
        views = views or [*chance.sample("12234567", 8), "2",
                          *"8" * (len(versions) > 1 or name == "heap.sep")]
        take_step(browser, screen, chance, views.pop())
        screen = Screen(browser, versions, options)
        print(browser.evaluate("location.hash"))
        checks += check(screen, has_stacks)
    assert checks


def test_callers_count_every_call_of_a_recursion(browser, ledger):
    browser.open(ledger / "one.html")
    find(browser, "5", "even")
    assert row_of(browser.rows(), "ledger.cpp:13")[1] == "8.79 KiB"
    assert row_of(browser.rows(), "main")[1] == "8.79 KiB"
    assert check(Screen(browser, [ledger / "runs/base-0.sep"])) == 3
    browser.press(RIGHT)
    assert browser.focused()[-2:] == ["odd", "ledger.cpp:9"]
    browser.press(ENTER)
    assert browser.text(".subject") == "odd"


def test_callers_in_a_library_lead_on_to_the_users_lines(browser, ledger):
    browser.open(ledger / "one.html")
    find(browser, "5", "::allocate")
    assert row_of(browser.rows(), "… grow")[-1] == "ledger.cpp:21"
    assert check(Screen(browser, [ledger / "runs/base-0.sep"])) > 1


def test_a_leak_opens_on_its_call_and_stays_text(browser, ledger):
    browser.open(ledger / "one.html")
    assert re.search(r"peak1\.\d\d MiB in .*leaked\S+ KiB in \d+ blocks", browser.text("dl"))
    browser.choose("Event", "leaked")
    browser.press("8")
    assert browser.focused()[-3:-1] == ["ledger.cpp:15", "leak"]
    browser.press(ENTER)
    assert browser.focused()[-2] == "15" and HOSTILE in browser.focused()[-1]
    assert not browser.evaluate("document.images.length")
    assert "Blocks" in browser.text() and "skid" not in browser.text()
    browser.press(RIGHT)
    assert re.match("call .*malloc", browser.focused()[-1])
    assert check(Screen(browser, [ledger / "runs/base-0.sep"]))
    browser.press(HOME)
    assert [row[-2] for row in browser.rows(".pane:first-child .chosen")] in (["14"], ["15"])


def test_source_opens_on_own_lines_with_the_library_folded_under_them(browser, ledger):
    browser.open(ledger / "one.html")
    find(browser, "7", "main")
    browser.press("/", "grow", ENTER, ENTER)
    assert browser.focused()[-2:] == ["21", "numbers.push_back(i);"]
    assert not re.search(r"\.h|\.tcc", browser.text(".pane"))
    browser.press(ENTER, DOWN)
    assert re.search(r"allocator\.h:\d+|_M_realloc_insert", browser.focused()[-1])


def test_enter_follows_a_jump(browser):
    open_kept(browser, "stacks.sep", "view=source")
    rows = browser.rows(".pane:last-child tbody tr[tabindex]")
    jumps = [n for n, row in enumerate(rows) if row[-1][0] in "↑↓"]
    assert jumps
    browser.press(RIGHT)
    for n in jumps:
        browser.press(HOME, DOWN * n, ENTER)
        assert f"0x{browser.focused()[-2]}" == rows[n][-1].split()[-1]


def test_a_function_that_only_calls_leads_on(browser, ledger):
    browser.open(ledger / "one.html")
    browser.press("7", "/", "main", ENTER)
    browser.press(DOWN * [row[-2] for row in browser.rows()].index("main"), ENTER)
    assert browser.focused()[-1] == "leak();" and not browser.focused()[1]
    browser.press(ENTER, DOWN, ENTER)
    assert browser.text(".subject") == "leak"


def test_two_builds_share_lanes_modules_and_listings(browser, ledger):
    browser.open(ledger / "two.html", "view=table")
    assert browser.rows("#view thead tr")[0][:3] == ["base-0.sep", "new-0.sep", "Change"]
    assert row_of(browser.rows(), "leak")[:3] == ["97.7 KiB", "293 KiB", "+200%"]
    assert [row_of(browser.rows(), f"take@{side}/part.cpp")[:2]
            for side in ("left", "right")] == [["300 B"] * 2, ["700 B"] * 2]
    browser.choose("Group by", "module")
    assert all(row_of(browser.rows(), "base-ledger -> new-ledger")[:2])
    for lane, function in (1, "leak"), (0, "clerk"):
        browser.press("l", HOME, DOWN * lane, ENTER, "1")
        assert all(row_of(browser.rows(), function)[:2])
    browser.press(ESCAPE)
    assert "new-ledger" in browser.text(".facts") and "base-ledger" not in browser.text(".facts")
    find(browser, "7", "leak")
    assert [row[1:3] + row[-2:-1] for row in browser.rows(".pane:first-child tbody tr")
            if any(row[1:3])] == [["97.7 KiB", "", "15"], ["", "293 KiB", "17"]]


def test_only_an_edited_file_loses_the_lines_of_its_calls(browser, ledger):
    browser.open(ledger / "two.html")
    find(browser, "5", "take@left")
    [row] = browser.rows()
    assert row[:2] + row[-2:] == ["300 B", "300 B", "left", "part.cpp:3"]
    browser.press("7")
    assert "as in" not in browser.text(".pane")
    find(browser, "5", "leak")
    assert [row[:2] + row[-1:] for row in browser.rows() if "main" in row] == [
        ["97.7 KiB", "293 KiB", ""]]


def test_folded_lines_are_those_of_an_unfolded_listing(browser):
    build("sort", compiler="g++", source="""#include <vector>
        int main() { for (int i = 1; i < 9; i++) { std::vector<int> a(i), b = a; b.resize(99);
            asm volatile("" : : "r"(a.data()), "r"(b.data()) : "memory"); } }""")
    sepctl("heap", "-o", "run.sep", "./sort")
    sepctl("html", "run.sep", "-o", "page.html")
    browser.open("page.html", "view=source")
    browser.press(ENTER)
    [main] = answer("annotate", Path("run.sep").resolve(), "--function=main", "--event",
                    "allocated", "--libraries", "show")["functions"]
    wanted = {f"{Path(line['file']).name}:{line['line']}": str(line["samples"])
              for line in main["lines"] if line["samples"]}
    assert wanted and wanted == {row[-1].split()[0]: row[2] for row in browser.rows("#view .inner")
                                 if row[2]}


def test_nameless_functions_have_the_reports_rows(browser, ledger):
    run("strip", ledger / "base-ledger", "-R", ".note.gnu.build-id", "-o", "bare")
    sepctl("heap", "-o", "run.sep", "./bare")
    sepctl("html", "run.sep", "-o", "page.html")
    browser.open("page.html", "view=table")
    wanted = re.findall(r"^ *([\d.]+%) +(\S+ \w*B) .* (bare\+0x\w+) ", sepctl(
        "report", "run.sep", "--by", "function", "--event", "allocated").stdout, re.M)
    assert len(wanted) > 5
    assert sorted(wanted) == sorted((*row[:2], row[-2]) for row in browser.rows()
                                    if row[-1] == "bare")
    # A stack's row adds up all that have no name, so it must not name one of them.
    browser.choose("Group by", "stack")
    assert "[bare] › [bare]" in browser.text() and "+0x" not in browser.text()


@pytest.mark.parametrize("name", ["stacks.sep", "topdown.sep"])
def test_an_address_has_the_samples_of_a_report_with_no_range(browser, name):
    open_kept(browser, name, "view=table&by=address")
    screen = Screen(browser, [KEPT / name])
    rows = answer("report", "--by", "address", *["--event", screen.event] * bool(screen.event),
                  KEPT / name)["rows"]
    shown = {(row["names"][0], int(cells["Samples"].replace(",", "")))
             for row, cells in figured(screen.tables[0])}
    assert shown and shown <= {(screen.value("address", row), row["samples"]) for row in rows}


def test_a_comparison_leads_from_its_verdict_to_the_changed_line(browser, ledger):
    browser.open(ledger / "runs.html")
    assert [browser.focused()[n] for n in (0, 3, -1)] == ["leak", "+200%", "more"]
    browser.press(END, ENTER, END, ENTER, HOME, DOWN * len(browser.text().split("Total:")[1:]))
    assert all(row_of(browser.rows(), f"take@{side}/part.cpp") for side in ("left", "right"))
    browser.press(DOWN)
    assert re.match(r"- ledger.cpp:15 .*\(100000\).*\n\+ ledger.cpp:17 .*\(300000\)",
                    browser.focused()[0])
    browser.press(ENTER)
    assert browser.focused()[-2] == "17" and "300000" in browser.focused()[-1]
    browser.back()
    assert browser.focused()[0].startswith("- ledger.cpp:15")


def test_what_undermines_a_comparison_stands_above_it(browser):
    Path("cut.sep").write_bytes((KEPT / "stacks.sep").read_bytes()[:-9])
    open_kept(browser, "stacks.sep", "view=comparison", "cut.sep")
    above = browser.text().split("Total: ")[0]
    assert "No verdicts: " in above and "cut short" in above


def test_what_is_new_or_gone_has_no_percentage(browser):
    build("grab", source="""#include <stdlib.h>
        __attribute__((noipa)) void added(void) { void *volatile block = malloc(500); }
        int main(int count) { void *volatile block = malloc(1000 * count); if (count > 1) added(); }
        """)
    os.mkdir("runs")
    for number in range(3):
        sepctl("heap", "-o", f"runs/base-{number}.sep", "./grab")
        sepctl("heap", "-o", f"runs/new-{number}.sep", "./grab", "more")
    sepctl("html", "runs", "-o", "runs.html")
    browser.open("runs.html")
    added = row_of(browser.rows(), "added")
    assert (added[3], added[-2]) == ("new", "") and "new: added" in added[-1]
    browser.press("2")
    assert row_of(browser.rows(), "added")[2] == "new"


def test_a_bench_remembers_how_it_was_judged(phases):
    sepctl("bench", "--runs", 3, "--warmup", 0, "--margin", 12, "--confidence", 80, "-o", "runs",
           f"{phases} 0.001", f"{phases} 0.002")
    for options, wanted in ([], (12, 80)), (["--margin", 3], (3, 80)):
        page = re.search(r'id="data">(.*?)</script>', sepctl("html", "runs", *options).stdout)
        [shown] = json.loads(page[1])["comparisons"]
        told = json.loads(sepctl("compare", "runs", *options, "--format", "json").stdout)
        assert (shown["margin"], shown["confidence"]) == wanted
        assert (told["margin_percent"], told["confidence_percent"]) == wanted


def test_recordings_that_cannot_be_compared_are_still_shown(browser):
    open_kept(browser, "heap.sep", "view=comparison", KEPT / "flat.sep")
    assert "not comparable" in browser.text()
    for event, empty in ("allocated", "flat.sep"), ("cpu-clock", "heap.sep"):
        browser.choose("Event", event)
        browser.choose("Version", empty)
        browser.press("6")
        assert browser.text() == f"{empty} has nothing of {event}."


def test_live_bytes_follow_the_version_the_lane_and_the_range(browser, ledger):
    versions = [ledger / "runs/base-0.sep", ledger / "runs/new-0.sep"]

    def most():
        rows = Screen(browser, versions).ask("report", "--live-bytes", event=False)["rows"]
        shown = browser.text("#view h2").split("at most ")[1]
        assert float(shown[:-4]) * 1024**" KM".index(shown[-3]) == pytest.approx(
            max(row["live_bytes"] for row in rows), rel=0.005)
        return shown

    browser.open(ledger / "two.html", "view=heap")
    of_new = most()
    browser.press("v")
    assert most() != of_new
    browser.press("l", HOME, ENTER)
    assert browser.focused() == ["clerk"] and most() == "1.00 MiB"
    # A range within its sleep, which has no call; however slowly the machine ran it.
    rows = answer("report", "--live-bytes", "--thread", "clerk", "--limit", 5000,
                  versions[0])["rows"]
    first = next(row["seconds"] for row in rows if row["live_bytes"] >= 1 << 20)
    browser.press("r", f"{first + 0.015:.3f}-{first + 0.03:.3f}", ENTER)
    assert Screen(browser, []).controls["Time"] and "nothing of allocated" in browser.text()
    assert browser.text("#view h2").endswith("at most 1.00 MiB")


def test_opened_rows_and_the_focus_outlast_resizing_themes_and_back(browser):
    open_kept(browser, "stacks.sep", "view=bottom-up")
    browser.press(END, UP, RIGHT, DOWN, RIGHT)
    before = browser.rows(), browser.focused()
    browser.after("resize", lambda: browser.resize(1200))
    browser.after("resize", browser.resize)
    browser.press("t", "c")
    browser.back()
    assert (browser.rows(), browser.focused()) == before
    address = browser.evaluate("location.hash")[1:]
    browser.open("page.html", address)
    assert browser.evaluate("document.documentElement.dataset.theme") == "dark"


def test_menus_searches_and_sorting_work_by_keyboard(browser):
    open_kept(browser, "waits.sep", "view=table")
    everything = browser.rows()
    browser.press("/", "ADD_UP")
    assert {row[-2] for row in browser.rows()} == {"add_up@shop.c", "add_up@stock.c"}
    browser.press(ESCAPE)
    assert browser.rows() == everything and browser.focused() == everything[0]
    browser.press(TAB * 2, holding=SHIFT)
    browser.press(ENTER)
    names = [row[-2] for row in browser.rows() if len(row) > 1]
    assert names == sorted(names)
    browser.press("g", DOWN, DOWN)
    assert "by=file" in browser.evaluate("location.hash")
    assert {"state", "syscall", "waker"} < set(Screen(browser, []).menus["Group by"])
    browser.press(ESCAPE, "r", "9-8", ENTER)
    assert "FROM-TO" in browser.evaluate("document.activeElement.validationMessage")


def test_the_flame_graph_searches_and_zooms(browser):
    open_kept(browser, "stacks.sep", "view=flames")
    browser.press("/", "HAGGLE")
    total = next(row for row in answer("report", "--total", KEPT / "stacks.sep")["rows"]
                 if row["function"] == "haggle")
    assert browser.text("#flame-status") == f"Matched: {total['total_percent']:.1f}%"
    browser.press(ESCAPE, DOWN, DOWN, ENTER)
    assert "zoom=" in browser.evaluate("location.hash")


def test_deep_rows_keep_their_names(browser, ledger):
    browser.open(ledger / "one.html", "view=bottom-up")
    browser.press(LEFT, HOME)
    browser.press(DOWN * [row[-2] for row in browser.rows()].index("deep"), ENTER)
    assert len([row for row in browser.rows() if row[-2] == "deep"]) > 100
    assert browser.evaluate("""[...document.querySelectorAll('.twig')].every(cell =>
        cell.scrollWidth <= cell.clientWidth && cell.offsetHeight < 25)""")
    assert check(Screen(browser, [ledger / "runs/base-0.sep"])) > 100
    browser.press("6")
    assert "deeper than the 400 frames shown" in browser.text()


def test_the_timeline_spans_only_the_time_that_was_asked_for(browser):
    open_kept(browser, "waits.sep", "view=table&from=500", "--time", "0.02-0.1")
    assert Screen(browser, []).controls["Time"] == "0.04-0.1"
    assert check(Screen(browser, [KEPT / "waits.sep"]))
    browser.press("r", "-0.07", ENTER)
    assert Screen(browser, []).controls["Time"] == "0.02-0.07"
    assert check(Screen(browser, [KEPT / "waits.sep"]))


def test_empty_views_say_why_and_any_address_opens(browser):
    open_kept(browser, "stacks.sep", "view=source&func=9999&by=no&lanes=no&event=7&to=-3&lane=1e9")
    assert browser.text(".subject") == "add_up@shop.c"
    open_kept(browser, "stacks.sep", "", "--thread", "nobody")
    for key in "1234567":
        browser.press(key)
        assert "No sample matches --thread." in browser.text()


def test_a_recording_that_is_empty_or_cut_short_opens_in_every_view(browser):
    record("empty.sep", "true", frequency=1)
    whole = (KEPT / "waits.sep").read_bytes()
    Path("cut.sep").write_bytes(whole[:len(whole) // 2])
    for inputs in ["empty.sep"], ["empty.sep", "cut.sep"]:
        sepctl("html", *inputs, "--force", "-o", "page.html")
        browser.open("page.html")
        assert ("cut short" in browser.text()) == ("cut.sep" in inputs)
        for key in "2345678v":
            browser.press(key)
            assert browser.text() and not re.search("NaN|undefined|Infinity", browser.text())


def test_names_and_the_address_stay_text_in_every_view(browser, hostile):  # noqa: F811
    sepctl("html", hostile, hostile, "--arguments", "-o", "page.html")
    browser.open("page.html", urlencode(dict.fromkeys(
        ("view", "lanes", "idle", "by", "sort", "search", "func", "line", "theme"), HOSTILE)))

    def is_text():
        return "<img src=x>" in browser.text("#view") and not browser.evaluate(
            "document.images.length")

    for key in "1234578":
        browser.press(key)
        assert is_text(), key
    browser.press("6", DOWN * 5, "2")
    for key in "mark", "module", "line", "stack":
        browser.choose("Group by", key)
        assert is_text(), key


def test_source_can_be_left_out(browser, ledger):
    assert not sepctl("html", ledger / "runs", "--no-source", "-o", "bare.html").stderr
    assert "kept =" not in Path("bare.html").read_text()
    browser.open("bare.html", "view=source")
    assert "left out" in browser.text()


@pytest.fixture(scope="session")
def sleepers(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sleepers")
    program = build(directory / "sleepers", "-pthread", source="""#include <pthread.h>
        #include <unistd.h>
        void *nap(void *unused) { pause(); return 0; }
        int main(void) {
            pthread_attr_t small;
            pthread_t thread;
            pthread_attr_init(&small);
            pthread_attr_setstacksize(&small, 65536);
            for (int i = 0; i < 10000; i++)
                if (pthread_create(&thread, &small, nap, 0)) return 1;
            usleep(300000);
        }""")
    return record(directory / "run.sep", program, options=["--off-cpu", "--stacks", "fp"],
                  frequency=500)


@needs_root
def test_a_page_holds_ten_thousand_sleeping_threads(browser, sleepers):
    sepctl("html", sleepers, "--idle", "show", "-o", "page.html")
    assert Path("page.html").stat().st_size < 5e6
    browser.open("page.html", "view=table&by=thread&from=700")
    assert re.fullmatch(r"⋯ \d,\d\d\d more", browser.rows("#lane-names tr")[-1][0])
    assert check(Screen(browser, [sleepers])) >= 60
    axis = "document.querySelector('#axis').getBoundingClientRect().top"
    top = browser.evaluate(axis)
    browser.press("l", END)
    assert browser.evaluate(axis) == top
