"""Help at the shell, as `make install` leaves it: completion, the manual page and examples."""
import os
import re
from pathlib import Path

import pytest

from seplab.cache import make, tool

# What is typed before a tab, and the line afterwards.
COMPLETIONS = {
    "sepctl reco": "sepctl record",
    "sepctl record --freq": "sepctl record --frequency",
    "sepctl report --format js": "sepctl report --format json",
    "sepctl record --source=dri": "sepctl record --source=driver",
    "sepctl report --by module,func": "sepctl report --by module,function",
    "sepctl report night": "sepctl report nightly.sep",
    "sepctl record --output=night": "sepctl record --output=nightly.sep",
    "sepctl record -- sepct": "sepctl record -- sepctl",
    "sepctl record -- ./run night": "sepctl record -- ./run nightly.sep",
    "sepctl record -- ./run --freq": "sepctl record -- ./run --freq",
}
SHELLS = {
    "bash --norc": "source {}/share/bash-completion/completions/sepctl",
    "zsh -f": "fpath+=({}/share/zsh/site-functions); bindkey -e; autoload compinit; compinit -uD",
}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory: pytest.TempPathFactory) -> Path:
    directory = tmp_path_factory.mktemp("prefix")
    make("install", f"PREFIX={directory}")
    return directory


@pytest.mark.parametrize("shell", SHELLS)
def test_a_tab_completes(prefix: Path, tmp_path: Path, shell: str) -> None:
    (tmp_path / "nightly.sep").touch()
    home = "\x01"
    lines = [SHELLS[shell].format(prefix),
             *(f"{typed}\t{home}echo >> completed " for typed in COMPLETIONS), "exit", ""]
    tool("script", "-qec", shell, "/dev/null", input="\n".join(lines), cwd=tmp_path, timeout=300,
         env={"PATH": f"{prefix}/bin:{os.defpath}", "HOME": tmp_path, "TERM": "vt100"})
    assert (tmp_path / "completed").read_text().splitlines() == list(COMPLETIONS.values())


def test_each_command_has_an_example_and_its_options_in_the_manual_page(prefix: Path) -> None:
    page = tool("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=1000n",
                prefix / "share/man/man1/sepctl.1")
    assert "warning:" not in page
    sections = dict(re.findall(r"^   ([a-z-]+)\n(.*?)(?=^ {,3}\S)", page, re.M | re.S))
    commands = re.findall(r"^  ([a-z-]+)  ", tool(prefix / "bin/sepctl", "--help"), re.M)
    assert "record" in commands and list(sections) == commands
    for command in commands:
        options, example = tool(prefix / "bin/sepctl", command, "--help").split("\nExample")
        assert f"sepctl {command}" in example and f"sepctl {command}" in sections[command]
        for option in set(re.findall(r"--[a-z-]+", options)) - {"--help", "--help-all"}:
            assert option in sections[command]
