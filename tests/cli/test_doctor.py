"""doctor and --quiet-machine, against a made-up /sys in a mount namespace of their own."""
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from sep import SEPCTL, run, sepctl, wait_until

CPU = "sys/devices/system/cpu"
NOISY = {
    f"{CPU}/cpu0/cpufreq/scaling_governor": "powersave",
    f"{CPU}/cpu1/cpufreq/scaling_governor": "schedutil",
    f"{CPU}/intel_pstate/no_turbo": "0",
    f"{CPU}/cpu0/cpuidle/state1/disable": "0",
    f"{CPU}/cpu0/cpuidle/state2/disable": "0",
    "proc/sys/kernel/randomize_va_space": "0",
    "proc/sys/kernel/numa_balancing": "1",
}
QUIET = dict(zip(NOISY, ["performance", "performance", "1", "0", "1", "2", "0"]))
FIXED = {
    f"{CPU}/cpu0/cpuidle/state1/latency": "2",
    f"{CPU}/cpu0/cpuidle/state2/latency": "170",
    f"{CPU}/smt/active": "1",
    f"{CPU}/online": Path(f"/{CPU}/online").read_text(),
    f"{CPU}/possible": Path(f"/{CPU}/possible").read_text(),
    "sys/kernel/security/lockdown": "none [integrity] confidentiality",
    "sys/bus/event_source/devices/cpu/type": "4",
    "proc/sys/kernel/perf_event_paranoid": "2",
}
# Nothing runs unless every mount has worked, so the real settings are out of reach.
MOUNTS = "mount --bind sys /sys && mount --bind proc/sys /proc/sys && mount --bind run /run"


@pytest.fixture
def machine():
    """The words that run a command on the made-up machine."""
    for path, value in {**NOISY, **FIXED}.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(value + "\n")
    Path("run").mkdir()
    words = ["unshare", "-m" if os.geteuid() == 0 else "-rm",
             "sh", "-c", MOUNTS + ' && exec "$@"', "sh"]
    if run(*words, "true", status=None).returncode:
        pytest.skip("mount namespaces are not permitted here")
    return words


def settings():
    return {path: Path(path).read_text().strip() for path in NOISY}


def guardian():
    """The one that holds this test's journal."""
    journal = os.stat("run/sep-settings/quiet-machine")
    for name in Path("/proc").glob("[0-9]*/comm"):
        try:
            if name.read_text() == "sep-guardian\n" and os.path.samestat(
                    os.stat(name.parent / "fd/1"), journal):
                return int(name.parent.name)
        except OSError:
            pass


@pytest.fixture
def holder(machine):
    """A collection that holds the settings until its input closes."""
    with subprocess.Popen([*machine, SEPCTL, "record", "--source", "timer", "--quiet-machine", "--",
                           "sh", "-c", "echo on; exec cat"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                          start_new_session=True) as process:
        assert process.stdout.readline() == b"on\n"
        assert settings() == QUIET
        yield process
        process.communicate()


def checks(result):
    return {check["check"]: check for check in json.loads(result.stdout)["checks"]}


def test_this_machine_can_sample():
    found = checks(sepctl("doctor", "--format", "json"))
    assert {"rights", "PMU", "driver", "DKMS", "Secure Boot", "load", "ASLR"} <= set(found)
    assert all(check["fix"] for check in found.values() if check["status"] == "warning")


def test_the_commands_given_fix_what_they_name(machine):
    found = checks(run(*machine, SEPCTL, "doctor", "--format", "json"))
    assert "mokutil" in found["Secure Boot"]["fix"] or "install" in found["Secure Boot"]["fix"]
    assert found["SMT"]["status"] == "warning"
    assert settings() == NOISY
    topics = ["governor", "turbo", "deep C-states", "ASLR", "NUMA balancing"]
    for topic in topics:
        assert found[topic]["status"] == "warning"
        run(*machine, "sh", "-c", found[topic]["fix"].replace("sudo ", ""))
    assert settings() == QUIET
    found = checks(run(*machine, SEPCTL, "doctor", "--format", "json"))
    assert [found[topic]["status"] for topic in topics] == ["ok"] * len(topics)


def test_settings_come_back_at_the_end(holder):
    holder.communicate()
    assert settings() == NOISY


def test_settings_come_back_after_kill_9(holder):
    os.killpg(holder.pid, signal.SIGKILL)
    wait_until(lambda: settings() == NOISY)


def test_the_next_command_restores_what_a_killed_guardian_left(machine, holder):
    run(*machine, SEPCTL, "doctor")
    assert settings() == QUIET
    os.kill(guardian(), signal.SIGKILL)
    os.killpg(holder.pid, signal.SIGKILL)
    holder.wait()
    wait_until(lambda: not guardian())
    assert settings() == QUIET
    assert "putting back 6" in run(*machine, SEPCTL, "doctor").stderr
    assert settings() == NOISY


def test_a_second_user_is_refused_rather_than_left_unprotected(machine, holder):
    result = run(*machine, SEPCTL, "record", "--quiet-machine", "--", "true", status=1)
    assert "another sepctl holds" in result.stderr
    assert settings() == QUIET


def test_a_setting_that_cannot_be_written_leaves_all_as_they_were(machine):
    result = run(*machine, "sh", "-c", 'mount -o remount,bind,ro /proc/sys && exec "$@"', "sh",
                 SEPCTL, "record", "--quiet-machine", "--", "touch", "ran", status=1)
    assert "randomize_va_space" in result.stderr
    assert settings() == NOISY and not Path("ran").exists()


def test_bench_restores_them_when_a_command_fails(machine):
    result = run(*machine, SEPCTL, "bench", "--source", "timer", "--quiet-machine", "true",
                 f"cat /{CPU}/intel_pstate/no_turbo > seen; exit 3", status=1)
    assert "status 3" in result.stderr
    assert Path("seen").read_text().strip() == "1"
    assert settings() == NOISY


def test_a_comparison_names_the_settings_that_differed(machine):
    for name, options in ("a.sep", []), ("b.sep", ["--quiet-machine"]):
        run(*machine, SEPCTL, "record", "--source", "timer", "-o", name, *options, "--", "true")
    text = sepctl("compare", "--base", "a.sep", "--new", "b.sep").stdout
    assert "differ in turbo: on in a.sep, off in b.sep" in text
    assert "ASLR was off" in text
