"""Which source files are read, for whom, and how their lines are counted."""
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from sep import build, needs_root, run, sepctl
from symbols import profile

STRANGER = 54321
SECRET = "only root may see this"


def program_naming(path):
    return build("app", source=f"""
        #include "spin.h"
        #line 1 "{path}"
        SPINNER(spin) int main(void) {{ spin(0.05); }}""")


def all_that_is_shown(recording, *options):
    """The listing, and the texts in the cache, from which a page takes them too."""
    listing = sepctl("annotate", recording, "--function", "spin", *options).stdout
    copies = Path(os.environ["XDG_CACHE_HOME"]).glob("sep/sources/*")
    return listing + "".join(copy.read_text() for copy in copies)


@pytest.fixture
def public(monkeypatch):
    """A directory that everybody can reach."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("own cache").resolve()))
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        os.chmod(directory, 0o755)
        yield Path(directory)


def write(path, mode, directory_mode=0o755):
    path.parent.mkdir(exist_ok=True)
    path.parent.chmod(directory_mode)
    path.write_text(f"{SECRET}\n" * 3)
    path.chmod(mode)
    return path


@needs_root
@pytest.mark.parametrize("mode, directory_mode, shown", [
    (0o600, 0o755, False), (0o640, 0o755, False), (0o644, 0o700, False), (0o644, 0o755, True)])
def test_another_users_program_shows_only_what_they_can_read(public, mode, directory_mode, shown):
    program = program_naming(write(public / "in/file", mode, directory_mode))
    os.chown(program, STRANGER, STRANGER)
    text = all_that_is_shown(profile(program))
    assert (SECRET in text) == shown and ("closed to the user" in text) != shown


@needs_root
def test_another_users_program_shows_their_own_private_source(public):
    source = write(public / "home/file", 0o600, 0o700)
    program = program_naming(source)
    for path in source, source.parent, program:
        os.chown(path, STRANGER, STRANGER)
    assert SECRET in all_that_is_shown(profile(program))


@needs_root
def test_another_users_debug_file_counts_as_their_program(public):
    program = program_naming(write(public / "in/file", 0o600))
    shutil.copy(program, "app.debug")
    os.chown("app.debug", STRANGER, STRANGER)
    run("strip", program)
    assert SECRET not in all_that_is_shown(profile(program))


@needs_root
def test_another_users_link_in_place_of_a_source(public):
    secret = write(public / "in/file", 0o600)
    program = program_naming(public / "link")
    (public / "link").symlink_to(secret)
    os.lchown(public / "link", STRANGER, STRANGER)
    assert SECRET not in all_that_is_shown(profile(program), "--search-sources", public)
    os.lchown(public / "link", 0, 0)
    assert SECRET in all_that_is_shown(profile(program))


@needs_root
def test_a_path_cannot_climb_out_of_a_searched_directory(public):
    write(public / "in/file", 0o600)
    (public / "sources").mkdir()
    program = build("app", f"-fdebug-prefix-map={Path.cwd()}=.", source="""
        #include "spin.h"
        #line 1 "../in/file"
        SPINNER(spin) int main(void) { spin(0.05); }""")
    os.chown(program, STRANGER, STRANGER)
    recording = profile(program)
    assert SECRET not in all_that_is_shown(recording, "--search-sources", public / "sources")
    assert SECRET in all_that_is_shown(recording, "--search-sources", public / "in")


def test_no_file_that_a_program_names_can_hold_naming_up():
    """Its source, split DWARF, debug file and shared debug file are pipes with no writer."""
    program = build("app", "-gsplit-dwarf", source=f"""
        #include "spin.h"
        #line 1 "{Path.cwd()}/source"
        SPINNER(spin) int main(void) {{ spin(0.05); }}""")
    Path("link").write_bytes(bytes(Path("shared").resolve()) + b"\0" + b"\1" * 20)
    run("objcopy", "--add-section", ".gnu_debugaltlink=link", program)
    split, = Path().glob("*.dwo")
    split.unlink()
    for name in split, "source", "shared", "app.dwp", "app.debug":
        os.mkfifo(name)
    recording = profile(program, options=["-g"], timeout=60)
    assert "cannot be read" in sepctl("annotate", recording, "--function", "spin").stdout
    run("strip", program)
    profile(program, timeout=60)


@pytest.mark.parametrize("start, end, last", [
    (b"", b"\r", b"\r"), (b"", b"\r\n", b"\r\n"), (b"\xef\xbb\xbf", b"\n", b"\n"),
    (b"", b"\n", b""), (b"/* caf\xe9 \0 */ ", b"\n", b"\n"),
], ids=["CR", "CRLF", "BOM", "no final newline", "Latin-1 and NUL"])
def test_lines_are_counted_as_the_compiler_counts_them(start, end, last):
    lines = [b"void spin(void) { for (volatile int i = 0;", b"i < 20000000;",
             b"i++); } int main(void) { spin(); }"]
    Path("app.c").write_bytes(start + end.join(lines) + last)
    listing = sepctl("annotate", profile(build("app", "app.c", "-O0")), "--function", "spin").stdout
    for number, line in enumerate(lines, 1):
        assert any(row.endswith(line.decode()) and f" {number} " in row
                   for row in listing.split("\n")), listing
    assert "\ufeff" not in listing and "feff" not in listing
