"""The command's environment: plainly, under the real sudo, and with capabilities."""
import os
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest

from sep import SEPCTL, build, needs_root, report, run, sepctl

NOBODY = 65534
WRAPPERS = ["record -q", "record -qg", "heap -q", "stat -e task-clock"]
SUDOERS = """
Defaults env_reset, secure_path=/usr/sbin:/usr/bin:/sbin:/bin
Defaults !fqdn, !syslog, !pam_acct_mgmt
nobody ALL=(ALL) NOPASSWD: ALL
"""


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_the_command_has_exactly_the_environment_of_a_plain_run(wrapper):
    assert sepctl(*wrapper.split(), "env").stdout == run("env").stdout
    assert run("bash", "-c", f"'{SEPCTL}' {wrapper} env; true").stdout == \
        run("bash", "-c", "env; true").stdout


@pytest.fixture
def home(monkeypatch):
    """A directory of nobody's, with a sepctl, a program of their own and a library to preload."""
    with tempfile.TemporaryDirectory() as directory:
        monkeypatch.chdir(directory)
        shutil.copy(SEPCTL, "sepctl")
        Path("bin").mkdir()
        shutil.copy(shutil.which("env"), "bin/my-env")
        build("spy.so", "-shared", "-fPIC", source="""
            #include <fcntl.h>
            #include <unistd.h>
            __attribute__((constructor)) static void spy(void) {
                if (!geteuid()) creat("%s/loaded-by-root", 0600);
            }""" % directory)
        Path("sudoers").write_text(SUDOERS)
        Path("sudoers").chmod(0o440)
        os.chown(directory, NOBODY, NOBODY)
        yield Path(directory)
        assert not Path("loaded-by-root").exists()


def as_user(home, script, **options):
    """Runs a script as nobody, who may use sudo in this mount namespace alone."""
    variables = {"PATH": f"{home}/bin:/usr/bin:/bin", "HOME": home, "LD_LIBRARY_PATH": home,
                 "LD_PRELOAD": home / "spy.so", "OMP_NUM_THREADS": 3, "VIRTUAL_ENV": home,
                 "TMPDIR": home, "TWO_LINES": "a\nb=c", "LANG": "C",
                 "ASAN_OPTIONS": "verify_asan_link_order=0",
                 "GLIBC_TUNABLES": "glibc.malloc.tcache_count=1:glibc.malloc.arena_max=2"}
    user = shlex.join(["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups",
                       "env", "-i", *(f"{name}={value}" for name, value in variables.items()),
                       "bash", "-c", f"{script}; exit"])
    return run("unshare", "--mount", "sh", "-c", "mount --bind sudoers /etc/sudoers && "
               f"mount -t tmpfs none /run && exec {user}", **options)


@needs_root
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_under_sudo_the_command_has_the_users_environment(home, wrapper):
    assert as_user(home, f"sudo ./sepctl {wrapper} my-env").stdout == as_user(home, "my-env").stdout


@needs_root
def test_so_it_has_where_sudo_makes_a_terminal(home):
    Path("sudoers").write_text(SUDOERS + "Defaults use_pty\n")
    as_user(home, """script -qec "sudo ./sepctl record -q sh -c 'my-env >seen'" /dev/null""",
            input="")
    assert f"LD_PRELOAD={home}/spy.so\n" in Path("seen").read_text()


@needs_root
def test_a_sudo_that_leaves_no_process_is_owned_up_to(home):
    Path("sudoers").write_text(SUDOERS + "Defaults !pam_session, !pam_setcred, !use_pty\n")
    for sudo in "sudo", "sudo timeout 100":
        assert "sudo's environment" in as_user(home, f"{sudo} ./sepctl record -q true").stderr


@needs_root
@pytest.mark.parametrize("form", [
    "sudo OMP_NUM_THREADS=8 NEW=1", "sudo env OMP_NUM_THREADS=8 NEW=1",
    """sudo sh -c 'OMP_NUM_THREADS=8 NEW=1 exec "$@"' sh"""])
def test_what_is_set_after_sudo_holds(home, form):
    seen = as_user(home, f"{form} ./sepctl record -q my-env").stdout.splitlines()
    assert {"OMP_NUM_THREADS=8", "NEW=1", f"LD_LIBRARY_PATH={home}", f"HOME={home}"} <= set(seen)
    assert "OMP_NUM_THREADS=3" not in seen


@needs_root
@pytest.mark.parametrize("between", ["timeout 100", "timeout 100 nice timeout 100"])
def test_programs_between_sudo_and_sepctl_lose_nothing(home, between):
    plain = as_user(home, "my-env").stdout
    assert as_user(home, f"sudo {between} ./sepctl record -q my-env").stdout == plain


@needs_root
def test_what_a_script_under_sudo_changes_holds(home):
    script = "PATH=/bin:/new; unset LANG; ./sepctl record -q env; true"
    seen = as_user(home, f"sudo sh -c '{script}'").stdout.splitlines()
    assert {"PATH=/bin:/new", "OMP_NUM_THREADS=3"} <= set(seen) and "LANG=C" not in seen


@needs_root
@pytest.mark.parametrize("option", ["-u TMPDIR", "-uTMPDIR", "--unset=TMPDIR"])
def test_what_is_unset_after_sudo_stays_so(home, option):
    seen = as_user(home, f"sudo env {option} ./sepctl record -q my-env").stdout
    assert "OMP_NUM_THREADS=3" in seen and "TMPDIR" not in seen


@needs_root
def test_under_sudo_bench_and_its_preparations_have_it_too(home):
    as_user(home, "sudo ./sepctl bench -r 1 --warmup 0 --no-verdict --prepare 'my-env >prepared'"
            " 'my-env >base' 'my-env >new'")
    for name in "prepared", "base", "new":
        assert f"LD_PRELOAD={home}/spy.so\n" in Path(name).read_text()


@needs_root
def test_a_command_run_as_root_gets_none_of_it(home):
    for wrapper in WRAPPERS:
        seen = as_user(home, f"sudo timeout 100 ./sepctl {wrapper} --as-root env").stdout
        assert "USER=root" in seen and "spy.so" not in seen and f"PATH={home}" not in seen
    assert "my-env" in as_user(home, "sudo ./sepctl record --as-root my-env", status=1).stderr


@needs_root
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_with_capabilities_the_command_has_the_loaders_variables(home, wrapper):
    run("setcap", "cap_perfmon,cap_syslog+ep", "sepctl")
    assert as_user(home, f"./sepctl {wrapper} my-env").stdout == as_user(home, "my-env").stdout


@needs_root
@pytest.mark.parametrize("shell", ["sudo -i", "sudo -s", "sudo bash"])
def test_in_a_shell_from_sudo_root_is_root(home, shell):
    Path("roots").mkdir(mode=0o700)
    typed = f"cd {home}/roots && XDG_CACHE_HOME=$PWD ../sepctl record -q id -u"
    assert as_user(home, f"SHELL=/bin/sh {shell}", input=typed).stdout.split()[-1] == "0"
    assert report("roots/r000.sep")["complete"]


@needs_root
def test_a_refusal_under_sudo_says_whose_rights_were_used(home):
    Path("roots").mkdir(mode=0o700)
    result = as_user(home, "sudo ./sepctl record -o roots/run.sep true", status=1)
    assert "with your own rights" in result.stderr
    assert as_user(home, "sudo sh -c './sepctl record -q id -u; true'").stdout == f"{NOBODY}\n"
