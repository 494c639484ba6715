import os

import pytest

import sep


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """Keeps the tests away from the user's cache, settings and running collection."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["SEP_SESSION"] = f"test-{os.getpid()}"
    os.environ["G_SLICE"] = "always-malloc"
    for name in ("DEBUGINFOD_URLS", "COLUMNS", "SUDO_UID", "SUDO_GID", "NO_COLOR"):
        os.environ.pop(name, None)


@pytest.fixture(autouse=True)
def own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def phases(tmp_path_factory):
    """A program that spins for argv[1] seconds in first(), then three times as long in second()."""
    return sep.build(tmp_path_factory.mktemp("phases") / "phases", sep.PROGRAMS / "phases.c")


@pytest.fixture(scope="session")
def phases_recording(phases):
    return sep.record(phases.parent / "phases.sep", phases, 0.1, frequency=10000)
