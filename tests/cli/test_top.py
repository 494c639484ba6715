"""sepctl top, in a real terminal."""
import contextlib
import random
import re
import shutil
import subprocess
import time

import pytest

import perf_file
from sep import ROOT, SEPCTL, report, run, sepctl, wait_until

STACKS = ROOT / "tests/recordings/stacks.sep"


@pytest.fixture
def busy(phases):
    with subprocess.Popen([phases, "100"]) as process:
        yield process.pid
        process.kill()


@pytest.mark.statistical
def test_in_a_pipe_each_update_is_plain_text(busy):
    text = sepctl("top", "-p", busy, "-d", "0.1", "-n", 2).stdout
    assert len(re.findall(r"%.* first +phases", text)) == 2 and "\x1b" not in text


def test_stop_does_not_take_it_for_a_recording(busy, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with subprocess.Popen([SEPCTL, "top", "-p", str(busy), "-d", "60"]) as top:
        try:
            wait_until(lambda: list(tmp_path.glob("sepctl-top*/live")))
            assert "no collection" in sepctl("stop", status=1).stderr
        finally:
            top.terminate()


def test_a_window_that_cannot_be_read_is_an_error(busy, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with subprocess.Popen([SEPCTL, "top", "-p", str(busy), "-d", "0.5", "-n", "20"],
                          stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as top:
        while top.poll() is None:
            for window in tmp_path.glob("sepctl-top*/live"):
                with contextlib.suppress(FileNotFoundError), open(window, "r+b") as file:
                    file.write(b"damaged!")
            time.sleep(0.05)
        assert top.returncode == 1 and "live" in top.stderr.read()


@pytest.mark.parametrize("output", [">/dev/full", ">&-"])
def test_it_ends_when_its_output_fails(busy, output):
    assert "cannot write" in run("sh", "-c", f'"$0" top -p {busy} -d 0.05 {output}', SEPCTL,
                                 status=1, timeout=60).stderr


def test_a_refusal_is_reported():
    assert "CPU 8000" in sepctl("top", "-C", 8000, status=1).stderr


class Terminal:
    def __init__(self, line, width=110, height=50):
        self.tmux("new-session", "-d", "-x", width, "-y", height,
                  f"TMPDIR=$PWD '{SEPCTL}' {line}; echo ended $?; read x")

    def tmux(self, *words, **options):
        return run("tmux", "-S", "socket", *words, **options).stdout

    def press_and_see(self, keys, pattern):
        """The screen, once it shows the pattern."""
        self.tmux("send-keys", *keys.split(" "))
        screens = []
        wait_until(lambda: screens.append(self.tmux("capture-pane", "-p"))
                   or re.search(pattern, screens[-1], re.S))
        return screens[-1]


@pytest.fixture
def terminal():
    if not shutil.which("tmux"):
        pytest.skip("needs tmux")
    yield Terminal
    run("tmux", "-S", "socket", "kill-server", status=None)


def test_from_a_process_down_to_the_annotated_function(busy, tmp_path, terminal):
    screen = terminal(f"top -p {busy} -d 0.15 --by process")
    screen.press_and_see("", r"100\.0%[^\n]* phases\n")
    screen.press_and_see("Enter", r"% [^\n]* first +phases")
    screen.press_and_see("Enter", r"\d%[^\n]*SPINNER\(first\)")
    screen.press_and_see("NPage", r"\d%[^\n]*imul")
    screen.press_and_see("Left", r"% [^\n]* first +phases")
    screen.press_and_see("c", "A call graph.*-g")
    screen.press_and_see("q", "ended 0")
    assert not list(tmp_path.glob("sepctl-top*"))


def test_a_row_too_long_keeps_its_method(terminal):
    names = [f"Scope{'s' * 60}::first", f"Scope::second<{'A' * 60}>", f"Scope::second<{'A' * 59}B>",
             f"third{'_' * 60}end"]
    with open(f"perf-{perf_file.PID}.map", "w") as table:
        table.writelines(f"{0x10000 + 16 * n:x} 10 {name}\n" for n, name in enumerate(names))
    data = perf_file.write(perf_file.event(), perf_file.mapping("//anon", 0x10000, 0x1000),
                           *(perf_file.sample(0x10000 + 16 * n) for n in range(len(names))))
    screen = terminal(f"report --tui {data} --search-binaries .", width=80)
    rows = screen.press_and_see("", "quit")
    for kept in "…s+::first", "…second…A+>", "…second…A+B>", "third_+…_+end":
        assert re.search(f"  {kept}$", rows, re.M)


def figures(text):
    """The share and the samples in each row of a table."""
    return re.findall(r"^ *([\d.]+%) +[\d.]+ +[\d.]+ \w+ +([\d,]+) ", text, re.M)


@pytest.mark.parametrize("key", ["process", "thread", "module"])
def test_a_recordings_screen_has_the_reports_figures(terminal, key):
    rows = report(STACKS, by=key)["rows"]
    row = rows[min(1, len(rows) - 1)]
    whole = sepctl("report", STACKS, "--by", key).stdout
    part = sepctl("report", STACKS, f"--{key}", row.get("tid") or row[key]).stdout
    screen = terminal(f"top {STACKS}")
    screen.press_and_see("", "function.*quit")
    assert figures(screen.press_and_see(key[0], f"samples +{key}.*Enter open")) == figures(whole)
    assert figures(screen.press_and_see("Down Enter", r" \| Enter code")) == figures(part) != []
    screen.press_and_see("q", "ended 0")


def test_rows_scroll_and_each_namesake_leads_to_its_own_code_and_callers(terminal):
    screen = terminal(f"report --tui -i {STACKS} --process shop", width=80, height=8)
    screen.press_and_see("", "add_up@stock.c.*quit")
    screen.press_and_see("NPage " * 9 + "Up", "share(?!.*add_up).*quit")
    screen.press_and_see("PPage " * 9 + "Down c", "Bottom-up")
    screen.tmux("resize-window", "-x", 100, "-y", 40)
    assert "add_up@shop.c" not in screen.press_and_see("", r"23\.4%[^\n]* add_up.*start_thread")
    assert "70.2" not in screen.press_and_see("Left Enter", r"23\.\d\d% of cpu-clock.*stock.c")
    screen.press_and_see("Left Up e", r"Top-down.*70\.2%")


@pytest.mark.parametrize("name", ["waits.sep", "heap.sep", "topdown.sep", "perf.data"])
def test_any_keys_leave_it_standing(terminal, name):
    chance = random.Random(name)
    keys = "Up Down Down NPage PPage Enter Enter Left c e n f p t m Space x".split()
    screen = terminal(f"top {STACKS.parent / name} {STACKS}", chance.choice([20, 80]),
                      chance.choice([3, 24]))
    screen.press_and_see("", "Enter")
    screen.press_and_see(" ".join(chance.choices(keys, k=150)) + " q", "ended 0")


def test_a_recording_in_a_pipe_is_one_table():
    assert figures(sepctl("top", STACKS).stdout) == figures(sepctl("report", STACKS).stdout)[:20]
    assert "report --tui" in sepctl("top", STACKS, "-p", 1, status=2).stderr
