import itertools
import os
import tempfile
from pathlib import Path

import pytest

import sep

SESSIONS = itertools.count()


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """Keeps the tests away from the user's cache, settings and running collection."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["SEP_SESSION"] = f"test-{os.getpid()}"
    os.environ["G_SLICE"] = "always-malloc"
    for name in ("DEBUGINFOD_URLS", "COLUMNS", "SUDO_UID", "SUDO_GID", "NO_COLOR"):
        os.environ.pop(name, None)


@pytest.fixture(scope="session", autouse=True)
def sanitizer_reports():
    """A directory for them, so that none is missed in the background, or behind a shell."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o1777)
        os.environ["ASAN_OPTIONS"] = os.environ["UBSAN_OPTIONS"] = os.environ["TSAN_OPTIONS"] = (
            f"log_path={directory}/report:handle_abort=1:handle_sigill=1:handle_sigtrap=1")
        yield Path(directory)


@pytest.fixture(autouse=True)
def no_sanitizer_speaks(sanitizer_reports):
    yield
    said = ""
    for report in sanitizer_reports.iterdir():
        said += report.read_text(errors="replace")
        report.unlink()
    if sep.SANITIZER.search(said):
        raise sep.Fault(said)


@pytest.fixture(autouse=True)
def own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def own_session(monkeypatch):
    """`stop` tells of a collector that was killed, so one test's must not reach the next."""
    monkeypatch.setenv("SEP_SESSION", f"test-{os.getpid()}-{next(SESSIONS)}")


@pytest.fixture(scope="session")
def phases(tmp_path_factory):
    """A program that spins for argv[1] seconds in first(), then three times as long in second()."""
    return sep.build(tmp_path_factory.mktemp("phases") / "phases", sep.PROGRAMS / "phases.c")


@pytest.fixture(scope="session")
def phases_recording(phases):
    return sep.record(phases.parent / "phases.sep", phases, 0.1, frequency=10000)
