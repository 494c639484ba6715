"""sepctl html, in a real browser. With SEP_SCREENSHOTS=DIRECTORY, each view is saved there."""
import os
import re
import shutil
from pathlib import Path

import pytest

from sep import PROGRAMS, SEPCTL, build, needs_root, record, report, sepctl

pytest.importorskip("selenium")
pytestmark = pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium")
ENTER, ESCAPE, LEFT, RIGHT, DOWN = "\ue007", "\ue00c", "\ue012", "\ue014", "\ue015"
HOSTILE = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    from browser import Browser
    browser = Browser()
    yield browser
    browser.driver.quit()


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    directory = tmp_path_factory.mktemp("html")
    program = build(directory / "app", "-I", PROGRAMS / "../../include", source=f"""
        #include <sep/marks.h>
        #include "spin.h"
        __attribute__((noinline)) void leaf(void) {{
            SPIN(0.05); /* {HOSTILE} */
        }}
        __attribute__((noinline)) void once(void) {{ leaf(); __asm__ volatile(""); }}
        __attribute__((noinline)) void thrice(int n) {{
            leaf();
            if (n > 1) thrice(n - 1);
            __asm__ volatile("");
        }}
        int main(void) {{ once(); sep_begin("{HOSTILE}"); thrice(3); return 0; }}""")
    return record(directory / "run.sep", program, options=["-g"])


@pytest.fixture(scope="module")
def page(recording):
    path = recording.with_suffix(".html")
    assert "embeds source" in sepctl("html", recording, "-o", path).stderr
    return path


def row_of(rows, name):
    return next(row for row in rows if any(re.search(rf"(^|\s){name}$", cell) for cell in row))


def percent(cell):
    return float(cell.rstrip("%") or 0)


def photograph(browser, name):
    if "SEP_SCREENSHOTS" in os.environ:
        browser.driver.save_screenshot(f"{os.environ['SEP_SCREENSHOTS']}/{name}.png")


def test_every_view_opens_by_key_and_by_address(browser, page):
    browser.open(page)
    assert "embeds source" in browser.find("#view").text
    for key, view in enumerate(["summary", "table", "top-down", "bottom-up", "callers", "flames",
                                "source"], 1):
        browser.press(str(key))
        assert browser.errors(browser.evaluate("document.body.dataset.shown")) == view
        photograph(browser, view)
    browser.press("t")
    text, address = browser.find("#view").text, browser.driver.current_url
    browser.open(page, address.split("#")[1])
    assert browser.find("#view").text == text
    assert browser.evaluate("document.documentElement.dataset.theme") == "dark"


@pytest.mark.parametrize("key", ["function", "module", "mark"])
def test_the_table_agrees_with_the_report(browser, page, recording, key):
    browser.open(page, f"view=table&by={key}")
    top, wanted = browser.rows()[0], report(recording, by=key)["rows"][0]
    assert top[-2] == wanted[key] and top[-3] == f"{wanted['samples']:,}"
    assert percent(top[0]) == pytest.approx(wanted["percent"], abs=0.06)
    browser.find("th:nth-last-child(2)").click()
    names = [row[-2] for row in browser.rows()]
    assert names == sorted(names)


@pytest.mark.statistical
def test_trees_count_recursion_once(browser, page):
    browser.open(page, "view=top-down")
    assert percent(row_of(browser.rows(), "thrice")[0]) == pytest.approx(75, abs=5)
    browser.open(page, "view=bottom-up")
    assert percent(row_of(browser.rows(), "once")[0]) == pytest.approx(25, abs=5)
    browser.press(LEFT)
    assert not [row for row in browser.rows() if row[2].endswith("once")]
    browser.press(RIGHT, DOWN, "c")
    assert re.search(r"\b7\d\.\d% with its callees", browser.find("#view").text)
    assert percent(row_of(browser.rows(), "main")[0]) == pytest.approx(75, abs=5)


@pytest.mark.statistical
def test_dragging_a_range_filters_every_view(browser, page, recording):
    browser.open(page, "view=table")
    browser.drag("#timeline canvas", 0.7, 0.95)
    start, end = browser.evaluate("[state.from, state.to].map(at => at * data.sliceTime / 1e9)")
    wanted = report(recording, "--time", f"{start:.9f}-{end:.9f}", by="function")["rows"][0]
    assert browser.rows()[0][-3] == f"{wanted['samples']:,}"
    browser.press("4")
    assert not [row for row in browser.rows() if row[2].endswith("once")]
    browser.press(ESCAPE)
    assert row_of(browser.rows(), "once")
    browser.driver.back()
    assert browser.evaluate("state.from") > 0


@pytest.mark.statistical
def test_the_timeline_spans_only_the_time_that_was_asked_for(browser, recording):
    whole = report(recording)["recordings"][0]["duration"] / 1e9
    first, last = round(whole * 0.1, 4), round(whole * 0.9, 4)
    sepctl("html", recording, "--time", f"{first}-{last}", "-o", "part.html")
    browser.open(Path("part.html"), "view=table&from=500")
    start, end = browser.evaluate("[500, data.slices].map(at => timeAt(at) / 1e9)")
    assert (start, end) == pytest.approx((first + (last - first) / 4, last), abs=1e-5)
    wanted = report(recording, "--time", f"{start:.9f}-{last}", by="function")["rows"][0]
    assert browser.rows()[0][-3] == f"{wanted['samples']:,}"


@pytest.mark.statistical
def test_the_flame_graph_searches_and_zooms(browser, page):
    browser.open(page, "view=flames")
    browser.press("/", "THRICE")
    assert re.fullmatch(r"Matched: 7\d\.\d%", browser.find("#flame-status").text)
    browser.open(page, "view=flames")
    browser.press(*[DOWN] * 5, RIGHT, ENTER)
    assert "zoom=" in browser.driver.current_url
    assert browser.errors(browser.find("#flame-status").text).startswith("once")


@pytest.mark.statistical
def test_source_and_assembly_light_each_other(browser, page, recording):
    browser.open(page, "view=source")
    [line] = browser.rows(".pane:first-child .chosen")
    assert HOSTILE in line[-1] and line[-2] == "5"
    assert not browser.evaluate("document.images.length")
    instructions = browser.rows(".pane:last-child .chosen")
    for column, options in ((1, []), (2, ["--raw"])):
        wanted = report(recording, "--function", "leaf", *options, by="address")["rows"][0]
        assert [row[column] for row in instructions if "0x" + row[3] == wanted["address"]] == [
            f"{wanted['samples']:,}"]
    browser.evaluate("document.querySelector('.pane:last-child tbody tr').focus()")
    assert [row[-2] for row in browser.rows(".pane:first-child .chosen")] == ["4"]


def test_source_can_be_left_out(browser, recording):
    assert not sepctl("html", recording, "--no-source", "-o", "bare.html").stderr
    assert "SPIN" not in Path("bare.html").read_text()
    browser.open(Path("bare.html"), "view=source")
    assert "left out" in browser.find("#view").text


def test_a_comparison_reads_as_it_does_in_text(browser):
    build("grab", source="""#include <stdlib.h>
        __attribute__((noipa)) void added(void) { void *volatile block = malloc(500); }
        int main(int count) { void *volatile block = malloc(1000 * count); if (count > 1) added(); }
        """)
    os.mkdir("runs")
    for number in range(3):
        sepctl("heap", "-o", f"runs/base-{number}.sep", "./grab")
        sepctl("heap", "-o", f"runs/new-{number}.sep", "./grab", "more")
    sepctl("html", "runs", "-o", "runs.html")
    browser.open(Path("runs.html"), "view=comparison")
    main, added = (row_of(browser.rows(), name) for name in ("main", "added"))
    assert (main[3], main[-1]) == ("+100.0%", "more")
    assert (added[3], added[-2]) == ("new", "") and "new: added" in added[-1]


@pytest.mark.statistical
def test_a_bench_shows_columns_intervals_and_differences(browser, phases):
    sepctl("bench", "--runs", 5, "--warmup", 0, "-g", "-F", 5000, "-o", "runs", f"{phases} 0.004",
           f"{phases} 0.012")
    sepctl("html", "runs", "-o", "bench.html")
    browser.open(Path("bench.html"), "view=comparison")
    assert row_of(browser.rows(), "second")[-1] == "slower"
    assert browser.find(".slower .interval span").size["width"] > 0
    photograph(browser, "comparison")
    browser.press("2")
    base, new = (float(cell.split()[0]) for cell in row_of(browser.rows(), "second")[1:4:2])
    assert new / base == pytest.approx(3, rel=0.3)
    browser.press("6")
    assert "Red grew" in browser.errors(browser.find("#view").text)
    photograph(browser, "difference")


def test_heap_use_over_time(browser):
    program = build("grow", "-O0", source="""
        #include <stdlib.h>
        #include <unistd.h>
        int main(void) { for (int i = 0; i < 32; i++) { malloc(1 << 20); usleep(3000); } }""")
    sepctl("heap", "-o", "heap.sep", program.resolve())
    sepctl("html", "heap.sep", "-o", "heap.html")
    browser.open(Path("heap.html"), "view=heap")
    assert "at most 32 MiB" in browser.errors(browser.find("#view").text)
    photograph(browser, "heap")


@needs_root
@pytest.mark.statistical
def test_a_range_gets_its_own_part_of_a_wait(browser, phases):
    record("waits.sep", "sh", "-c", f"{phases} 0.01; '{SEPCTL}' mark asleep; exec sleep 0.5",
           options=["--off-cpu"], frequency=1000)
    sepctl("html", "waits.sep", "--process", "sleep", "-o", "waits.html")
    browser.open(Path("waits.html"), "view=table&by=process&from=1800&to=1900")
    assert browser.evaluate("sums.versions[0].whole / data.sliceTime") == pytest.approx(100, abs=1)
    photograph(browser, "waits")
