"""Real ssh servers on loopback, as the hosts `north` and `south`."""
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from sep import SEPCTL, run, wait_until

SSHD = Path("/usr/sbin/sshd")


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def start_server(directory, name, bare):
    """A target with its own name and cache. If `bare`, sepctl's libraries cannot be loaded there.
    In the south, the login shell is tcsh."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    login = 'ForceCommand exec tcsh -fc "$SSH_ORIGINAL_COMMAND"\n' \
        if name == "south" and shutil.which("tcsh") else ""
    (directory / f"{name}.conf").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {directory}/key\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {directory}/key.pub\nPasswordAuthentication no\n"
        f"KexAlgorithms curve25519-sha256\n{login}"
        f"SetEnv XDG_CACHE_HOME={directory}/{name} HOME={directory} SEP_SESSION={directory}/{name}"
        f" PATH={directory}:/usr/bin:/bin ASAN_OPTIONS=detect_leaks=0\n")
    ours = [word for word in run("ldd", SEPCTL).stdout.split()
            if word.startswith("/") and any(part in word for part in ("Zydis", "libdw", "jansson"))]
    hide = "".join(f"mount --bind /dev/null {library}; " for library in ours if bare)
    server = subprocess.Popen(["unshare", "-mu", "sh", "-ec", f"{hide} hostname {name};"
                               "mount -t tmpfs none /run; mkdir /run/sshd;"
                               f"exec {SSHD} -Df {directory}/{name}.conf"])
    wait_until(lambda: listening(port))
    return server, f"Host {name}\nHostName 127.0.0.1\nPort {port}\n"


@contextmanager
def serving(directory, bare=True):
    """Put the directory first in PATH to reach them."""
    run("ssh-keygen", "-qt", "ed25519", "-N", "", "-f", directory / "key")
    servers, hosts = zip(*(start_server(directory, name, bare) for name in ("north", "south")))
    (directory / "config").write_text(
        "".join(hosts) + "Host closed\nHostName 127.0.0.1\nPort 1\n"
        f"Host *\nIdentityFile {directory}/key\nStrictHostKeyChecking no\nLogLevel ERROR\n"
        "UserKnownHostsFile /dev/null\nBatchMode yes\nServerAliveCountMax 1\n")
    (directory / "ssh").write_text(
        f'#!/bin/sh\n[ ! -e {directory}/down ] || exit 255\necho $$ >{directory}/client\n'
        f'exec {shutil.which("ssh")} -F {directory}/config "$@"\n')
    # What matters about sudo here is that root's collection is not the user's.
    (directory / "sudo").write_text('#!/bin/sh\nshift; SEP_SESSION=$SEP_SESSION-root exec "$@"\n')
    for name in "ssh", "sudo":
        (directory / name).chmod(0o755)
    try:
        yield
    finally:
        for server in servers:
            server.terminate()
            server.wait()
