"""sepctl top, in a real terminal."""
import contextlib
import re
import shutil
import subprocess
import time

import pytest

from sep import SEPCTL, run, sepctl, wait_until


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


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_from_a_process_down_to_the_annotated_function(busy, tmp_path):
    def tmux(*words, **options):
        return run("tmux", "-S", "socket", *words, **options).stdout

    def press_and_see(key, pattern):
        tmux("send-keys", key)
        wait_until(lambda: re.search(pattern, tmux("capture-pane", "-p")))

    tmux("new-session", "-d", "-x", 110, "-y", 50,
         f"TMPDIR={tmp_path} '{SEPCTL}' top -p {busy} -d 0.15 --by process; echo ended $?; read x")
    try:
        press_and_see("", r"100\.0%.* phases\n")
        press_and_see("Enter", r"%.* first +phases")
        press_and_see("Enter", r"\d%.*SPINNER\(first\)")
        press_and_see("NPage", r"\d%.*imul")
        press_and_see("Left", r"%.* first +phases")
        press_and_see("q", "ended 0")
    finally:
        tmux("kill-server", status=None)
    assert not list(tmp_path.glob("sepctl-top*"))
