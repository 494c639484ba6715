"""For every test: a time limit, and a judgement of whether a failure is only a missed figure."""
import json
import signal
import subprocess

import pytest

LIMIT_SECONDS = 900
CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGTRAP,
           signal.SIGABRT, signal.SIGSYS)
# As Python, a shell and timeout(1) give them.
FAULT_STATUSES = {*(-number for number in CRASHES), *(128 + number for number in CRASHES), 124}

children = []
outcomes = []


class WatchedPopen(subprocess.Popen):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        children.append(self)


subprocess.Popen = WatchedPopen
# A background job ignores these, and so would every program that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)
for ignored in (signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
    signal.signal(ignored, signal.SIG_DFL)


def give_up(*_):
    for child in children:
        child.kill()
    raise TimeoutError(f"the test ran for more than {LIMIT_SECONDS} s")


def pytest_addoption(parser):
    parser.addoption("--outcomes", help="a file that gets the failures and skips, as JSON")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    children.clear()
    signal.signal(signal.SIGALRM, give_up)
    # The first test on the checked kernel builds it.
    takes_long = item.get_closest_marker("slow") or item.config.getoption("--checked", False)
    signal.alarm(0 if takes_long else LIMIT_SECONDS)
    yield
    signal.alarm(0)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    report.missed_figure = bool(
        call.when == "call" and call.excinfo and call.excinfo.type is AssertionError
        and item.get_closest_marker("statistical")
        and not any(child.poll() in FAULT_STATUSES for child in children))


def pytest_runtest_logreport(report):
    if report.skipped:
        reason = report.longrepr[2].removeprefix("Skipped: ")
        outcomes.append({"test": report.nodeid, "outcome": "skipped", "reason": reason})
    elif report.failed:
        missed = getattr(report, "missed_figure", False)
        outcomes.append({"test": report.nodeid, "outcome": "missed" if missed else "failed"})


pytest_collectreport = pytest_runtest_logreport


def pytest_sessionfinish(session):
    config = session.config
    if config.getoption("--outcomes") and not hasattr(config, "workerinput"):
        with open(config.getoption("--outcomes"), "w") as file:
            json.dump(outcomes, file)
