import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="a few of the programs, twice each")
    parser.addoption("--runs", type=int, default=10, help="of each program in each mode")


def pytest_terminal_summary(terminalreporter):
    """The figures of every test, whether or not it passed."""
    reports = [report for outcome in ("passed", "failed")
               for report in terminalreporter.stats.get(outcome, [])]
    for line in sorted(text for report in reports for _, text in report.user_properties):
        terminalreporter.write_line(line)
