"""What is made to be shared holds nothing private, and a program's text stays text in it."""
import csv
import gzip
import io
import json
import re
import subprocess
import unicodedata
from pathlib import Path

import pytest

from sep import PROGRAMS, build, record, report, sepctl

SECRET = "--password=hunter2"
EXPORTS = ["pprof", "folded", "firefox", "perf-script", "callgrind"]
SHARED = ["html FILE", "html FILE FILE", "export FILE --format firefox",
          "compare --base FILE --new FILE --format markdown"]


def output(command, path):
    """Both streams, with an export's compression undone."""
    words = [path if word == "FILE" else word for word in command.split()]
    if "pprof" not in words:
        result = sepctl(*words)
        return result.stdout + result.stderr
    said = sepctl(*words, "-o", "profile.gz", "--force").stderr
    return gzip.decompress(Path("profile.gz").read_bytes()).decode(errors="replace") + said


@pytest.fixture(scope="module")
def with_arguments(phases):
    return record(phases.parent / "arguments.sep", phases, 0.003, SECRET, options=["--arguments"])


@pytest.mark.parametrize("command", SHARED + [f"export FILE --format {name}" for name in EXPORTS])
def test_arguments_stay_out_of_what_is_shared(with_arguments, command):
    text = output(command, with_arguments)
    assert "second" in text and "hunter2" not in text
    assert Path("/proc/sys/kernel/random/boot_id").read_text().strip() not in text


@pytest.mark.parametrize("command", SHARED)
def test_they_are_included_on_request(with_arguments, phases_recording, command):
    assert SECRET in output(f"{command} --arguments", with_arguments)
    assert "record with --arguments" in output(f"{command} --arguments", phases_recording)


@pytest.mark.parametrize("command", ["record", "heap"])
def test_a_recording_holds_the_program_alone(command):
    sepctl(command, "true", SECRET)
    result = report()
    assert result["recordings"][0]["command"] == "true ..." and "hunter2" not in str(result)


def test_a_bench_shows_its_commands_only_to_whoever_ran_it():
    bench = ["bench", "--runs", 1, "--warmup", 0, f"true {SECRET}", "KEY=hunter2 true", "true 2"]
    assert SECRET in sepctl(*bench).stdout
    markdown = sepctl(*bench, "--format", "markdown").stdout
    assert "hunter2" not in markdown
    assert all(f"`{name}`" in markdown for name in ("true ... (1)", "KEY=... (2)", "true ... (3)"))
    assert "hunter2" not in str(report(*Path("bench000").iterdir()))
    assert SECRET in sepctl(*bench, "--format", "markdown", "--arguments").stdout
    assert "hunter2" not in sepctl("html", "bench002").stdout
    assert SECRET in sepctl("html", "bench002", "--arguments").stdout


# Short enough for a thread's name.
STEERING = "=\x1b[m\x9b\u202e\r"
HOSTILE = STEERING + "\n</script><img src=x>`|\\|;=1+1,\"@you www.a.test"


def in_c(text):
    return '"' + "".join(f"\\{byte:03o}" for byte in text.encode()) + '"'


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """Its function, thread, source file, source line, mark, program and own name all are."""
    directory = tmp_path_factory.mktemp("hostile")
    name = HOSTILE.replace("/", "")
    # The assembler takes no such name, so it goes into the finished program.
    stand_in = "x" * len(name.encode())
    source = directory / f"{stand_in}.c"
    source.write_text(f"""#include <sep/marks.h>
#include <sys/prctl.h>
#include "spin.h"
__attribute__((noinline)) void {stand_in}(void) {{ SPIN(0.03); }} /* \x1b[m \x9b \u202e </script> */
int main(int count, char **words)
{{
    prctl(PR_SET_NAME, {in_c(STEERING)});
    sep_begin({in_c(HOSTILE)});
    do {stand_in}(); while (*words[1] == 'l');
}}""")
    program = build(directory / "plain", "-I", PROGRAMS / "../../include", source)
    program.write_bytes(program.read_bytes().replace(stand_in.encode(), name.encode()))
    source.rename(directory / f"{name}.c")
    program = program.rename(directory / name)
    path = record(directory / f"{name}.sep", program, HOSTILE, options=["-g", "--arguments"])
    assert report(path, by="mark")["rows"][0]["mark"] == HOSTILE
    return path


TABLES = ["report FILE --by process,thread,mark,module,function,line,stack",
          "report FILE --flat --by thread,mark,file,inlined", "report FILE --total",
          "report FILE --tree top-down --by line", "report FILE --callees main", "annotate FILE",
          *(f"compare --base FILE --new FILE --by {key}" for key in ("function", "line", "stack"))]
MARKDOWN = [f"{command} --format markdown --arguments" for command in TABLES[-3:]]


def steering(text):
    return {character for character in text if character not in "\n\t"
            and unicodedata.category(character) in ("Cc", "Cf")}


@pytest.mark.parametrize("command", [
    *(f"{table} --format {name}" for table in TABLES for name in ("text", "csv", "json")),
    *(f"export FILE --format {name}" for name in EXPORTS[1:]), *MARKDOWN, "resolve FILE",
    "html FILE --arguments", "export FILE --format firefox --arguments"])
def test_no_output_can_steer_a_terminal(hostile, command):
    text = output(command, hostile)
    assert "202e" in text.lower() and not steering(text)


def test_nor_can_a_profile_for_pprof(hostile):
    text = output("export FILE --format pprof", hostile)
    assert "\\u202e" in text and "\u202e" not in text and "\x1b[m" not in text


def test_nor_can_an_error_or_the_live_view(hostile):
    for words in ["annotate", "--function", "absent"], ["report", "--by", "size"]:
        said = sepctl(*words, hostile, status=1).stderr
        assert "\\u202e" in said and not steering(said)
    with subprocess.Popen([hostile.with_suffix(""), "long"]) as program:
        try:
            text = sepctl("top", "-p", program.pid, "-d", 0.2, "-n", 2).stdout
        finally:
            program.kill()
    assert "\\u202e" in text and not steering(text)


@pytest.mark.parametrize("table", TABLES)
def test_no_cell_is_a_formula(hostile, table):
    text = sepctl(*(hostile if word == "FILE" else word for word in table.split()),
                  "--format", "csv").stdout
    assert len({len(row) for row in csv.reader(io.StringIO(text))}) == 1
    for delimiter in ",;":
        for row in csv.reader(io.StringIO(text), delimiter=delimiter):
            assert not [cell for cell in row if re.match(r" *([=+@]|-[^\d])", cell)]


def test_json_keeps_the_name_itself(hostile):
    result = json.loads(sepctl("compare", "--base", hostile, "--new", hostile, "--format",
                               "json").stdout)
    assert result["base"]["command"].endswith(HOSTILE)


@pytest.mark.parametrize("command", MARKDOWN)
def test_markdown_has_no_markup_of_the_program(hostile, command):
    text = output(command, hostile)
    for table in re.findall(r"(?:^\|.*\n)+", text, re.M):
        assert len({re.sub(r"\\.", "", line).count("|") for line in table.splitlines()}) == 1
    assert "@you" in text
    assert not re.search(r"[<@`]|www\.", re.sub(r"`[^`\n]*`|\\.", "", text))


def test_a_name_cannot_end_the_pages_script(hostile):
    page = output("html FILE --arguments", hostile)
    assert page.count("</script>") == 2 and "<img" not in page
    assert json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["texts"]
