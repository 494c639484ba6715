"""Fixtures for tests that run in the lab's guest."""
from pathlib import Path
from typing import Any, Callable, Iterator

import pytest

from seplab import CHECKED, DEFAULT_MODEL, KERNELS, Guest, LabError

Boot = Callable[..., Guest]


class Complaint(LabError):
    """From the guest's kernel or its PMU."""


class Lab:
    """Keeps the most recently used guests running. They all share pytest's temporary directory."""
    KEPT = 4

    def __init__(self, directory: Path, checked: bool) -> None:
        self.directory = directory
        self._checked = checked
        self._guests: dict[object, Guest] = {}

    def guest(self, cpu: str = DEFAULT_MODEL, kernel: str = KERNELS[0], cpus: int = 2,
              append: str = "", **options: Any) -> Guest:
        kernel = CHECKED if self._checked else kernel
        key = (cpu, kernel, cpus, append, *sorted(options.items()))
        guest = self._guests.pop(key, None)
        if not guest or not guest.alive:
            guest = Guest(cpu, kernel, cpus, append, directory=self.directory, **options)
        self._guests[key] = guest
        while len(self._guests) > self.KEPT:
            self._guests.pop(next(iter(self._guests))).close()
        return guest

    def close(self) -> None:
        for guest in self._guests.values():
            guest.close()


@pytest.fixture(scope="session")
def lab(tmp_path_factory: pytest.TempPathFactory, pytestconfig: Any) -> Iterator[Lab]:
    directory = tmp_path_factory.getbasetemp()
    directory.chmod(0o711)
    running = Lab(directory, pytestconfig.getoption("--checked"))
    yield running
    running.close()


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")
    parser.addoption("--checked", action="store_true",
                     help="boot the kernel with KASAN and lockdep, whichever a test asks for")


def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    """Within a file, tests with the same `cpu` and `kernel` parameters run together."""
    def machine(item: Any) -> tuple[Path, str, str]:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        return item.path, str(parameters.get("cpu", "")), str(parameters.get("kernel", KERNELS[0]))

    for marker in ("slow", "checked"):
        if not config.getoption(f"--{marker}"):
            items[:] = [item for item in items if not item.get_closest_marker(marker)]
    items.sort(key=machine)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: Any) -> Iterator[None]:
    outcome: Any = yield
    item.has_failed = outcome.get_result().failed


@pytest.fixture
def boot(lab: Lab, tmp_path: Path, request: pytest.FixtureRequest) -> Iterator[Boot]:
    """
    boot(cpu, kernel, cpus, append) gives a guest that works in the test's tmp_path, with the PMU's
    settings and log reset. The test fails on a violation, or a complaint in the kernel's log.
    Guests are reused: leave one as it was found, or close() it.
    """
    used: list[Guest] = []
    tmp_path.chmod(0o777)

    def take(*arguments: Any, **options: Any) -> Guest:
        guest = lab.guest(*arguments, **options)
        guest.cwd = tmp_path
        guest.pmu.reset()
        used.append(guest)
        return guest

    yield take
    problems = [problem for guest in used if guest.alive for problem in guest.problems()]
    if problems or request.node.has_failed:
        for guest in used:
            guest.close()
    if problems:
        raise Complaint("\n".join(problems))
