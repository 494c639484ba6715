"""sepctl annotate."""
import csv
import io
import json
import os
import re
import shutil

import pytest

import perf_file
import sep
import skid

SOURCE = sep.PROGRAMS / "annotated.c"


def line_of(comment):
    return next(number for number, text in enumerate(SOURCE.read_text().splitlines(), 1)
                if f"/* {comment} */" in text)


def record(name, program, *options):
    return sep.record(name, program, 0.05, frequency=10000,
                      options=options or ["-e", "cpu-clock:u"])


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A recording with stacks whose program is gone, and a copy of that program."""
    directory = tmp_path_factory.mktemp("annotate")
    program = sep.build(directory / "annotated", SOURCE)
    recording = record(directory / "a.sep", program, "-g", "-e", "cpu-clock:u")
    return recording, program.rename(directory / "moved")


def text(*arguments, **options):
    return sep.sepctl("annotate", *arguments, **options).stdout


def data(*arguments):
    return json.loads(text(*arguments, "--format", "json"))


def function(name, *arguments):
    found, = data(*arguments, "--function", name)["functions"]
    return found


def at_line(found, comment):
    return next(row for row in found["lines"]
                if row["line"] == line_of(comment) and row["file"] == str(SOURCE))


def test_figures_agree_with_the_report_and_code_with_objdump(made):
    recording, program = made
    code = skid.disassemble(program)
    functions = data(recording)["functions"]
    for key, options in (("samples", []), ("raw_samples", ["--raw"])):
        report = sep.report(recording, *options, by="function,address")
        expected = {(row["function"], row["address"]): row["samples"]
                    for row in report["rows"] if row["function"]}
        assert expected == {(found["function"], row["address"]): row[key] for found in functions
                            for row in found["instructions"] if row[key]}
    for found in functions:
        if found["function"] in ("outer", "split", "nested", "lengthy"):
            assert sum(row["samples"] for row in found["lines"]) == found["samples"]
            assert {int(row["address"], 16) for row in found["instructions"]} <= code.keys()


@pytest.mark.statistical
def test_the_costly_line_and_instruction_have_the_samples(made):
    found = function("outer", made[0])
    assert at_line(found, "in helper")["samples"] > 0.8 * found["samples"]
    assert "in helper" in at_line(found, "in helper")["text"]
    assert at_line(found, "inlines helper")["inclusive_samples"] > 0.8 * found["samples"]
    heaviest = max(found["instructions"], key=lambda row: row["samples"])
    assert heaviest["text"].startswith("sqrtsd")
    assert heaviest["inlined"] == "helper" and heaviest["raw_samples"] < heaviest["samples"] / 4


def test_the_views(made):
    def view(*options, **more):
        return text(made[0], "--function", "outer", *options, **more)

    source, assembly, both = (view("--view", name) for name in
                              ("Source", "assembly", "interleaved"))
    assert re.search(rf"[\d.]+% +[\d,]+.* {line_of('in helper')} +SLOW\(x\); /\* in helper", source)
    assert "sqrtsd" not in source and "SLOW" not in assembly
    assert re.search(r"annotated.c:\d+ \(inlined helper\)  SLOW.*\n.*% .* sqrtsd %xmm", both)
    assert "sqrtsd xmm" in view("--syntax", "intel")
    assert "SLOW" in view() and "sqrtsd" in view() and "Raw" in view()
    assert "Raw" not in view("--raw")
    assert re.search(r"┌> sqrtsd.*\n.*│  .*\n.*└─ jne", assembly)
    narrow = view("--view", "interleaved", env={**os.environ, "COLUMNS": "100"})
    assert max(len(row) for row in narrow.split("Address")[1].splitlines()) <= 100


@pytest.mark.statistical
def test_a_cold_part_is_shown_with_nothing_in_between(made):
    recording, program = made
    found = function("split", recording)
    assert {row["symbol"] for row in found["instructions"]} == {"split", "split.cold"}
    own = {address for address, instruction in skid.disassemble(program).items()
           if instruction.function in ("split", "split.cold")}
    assert {int(row["address"], 16) for row in found["instructions"]} <= own
    assert at_line(found, "in the cold part")["samples"] > 0.8 * found["samples"]
    assert any(row["text"].endswith("<split.cold>") for row in found["instructions"])
    assert any(row["text"].endswith("<seldom>") for row in found["instructions"])
    assert function("split.cold", recording)["function"] == "split"


@pytest.mark.statistical
def test_call_lines_have_inclusive_time_and_recursion_counts_once(made):
    outer, main, nested = (function(name, made[0]) for name in ("outer", "main", "nested"))
    assert at_line(main, "calls outer")["inclusive_samples"] == outer["inclusive_samples"]
    assert 0.9 * nested["samples"] < at_line(nested, "recurs")["inclusive_samples"] \
        <= nested["inclusive_samples"]
    call, = (row for row in main["instructions"] if row["text"].endswith("<outer>"))
    assert call["inclusive_samples"] == outer["inclusive_samples"]


@pytest.mark.statistical
def test_a_long_function_is_folded_unless_asked(made):
    folded = text(made[0], "--function", "lengthy")
    assert "instructions with no samples" in folded and folded.count("xchg") < 60
    assert text(made[0], "--function", "lengthy", "--full").count("xchg %ah, %ah\n") == 300


def test_functions_are_chosen_by_pattern_inlined_name_or_weight(made):
    def names(*options):
        return [found["function"] for found in data(made[0], *options)["functions"]]

    assert set(names("--limit", 4)) == {"outer", "split", "nested", "lengthy"}
    assert set(names("--function", "out*", "--function", "nested")) == {"outer", "nested"}
    assert names("--function", "helper") == ["outer"]
    refusal = sep.sepctl("annotate", made[0], "--function", "Oute", status=1)
    assert "no function named 'Oute'" in refusal.stderr and "outer" in refusal.stderr
    assert not refusal.stdout
    assert "--view" in sep.sepctl("annotate", made[0], "--view", "both", status=2).stderr


@pytest.mark.statistical
def test_a_column_for_each_recording_and_event(made):
    recording, program = made
    same = record("same.sep", shutil.copy(program, "./annotated"), "-e", "cpu-clock:u,cpu-clock:u")
    os.mkdir("other")
    other = record("other.sep", sep.build("other/annotated", SOURCE, "-O1"))
    result = data(recording, same, other, "--function", "outer")
    assert [column["event"] for column in result["columns"]] == \
        ["cpu-clock:u", "cpu-clock:u", "cpu-clock:u#2", "cpu-clock:u"]
    found, = result["functions"]
    assert all(column["samples"] > 100 for column in at_line(found, "in helper")["columns"])
    # The same code shares rows; another build has its own.
    assert sorted([column["samples"] > 100 for column in row["columns"]]
                  for row in found["instructions"] if row["text"].startswith("sqrtsd")) == \
        [[False, False, False, True], [True, True, True, False]]
    assert "same.sep cpu-clock:u#2" in text(recording, same, "--function", "outer")


def test_a_function_of_very_many_parts_takes_no_time():
    count = 100000
    with open(f"perf-{perf_file.PID}.map", "w") as table:
        table.writelines(f"{0x10000 + 16 * n:x} 10 stub\n" for n in range(count))
    path = perf_file.write(perf_file.event(), perf_file.mapping("//anon", 0x10000, 16 * count),
                           *(perf_file.sample(0x10000 + 16 * n) for n in range(count)))
    listing = text(path, "--search-binaries", ".", "--format", "csv", timeout=20)
    assert listing.count("instruction,") == count


def test_csv_has_the_same_figures(made):
    written = text(made[0], "--function", "outer", "--format", "csv")
    rows = list(csv.DictReader(io.StringIO(written)))
    for kind in ("line", "instruction"):
        assert sum(int(row["samples"]) for row in rows if row["kind"] == kind) == \
            function("outer", made[0])["samples"]


def test_a_changed_source_is_never_shown_and_odd_bytes_stay_text(tmp_path):
    original = SOURCE.read_text().replace("/* in helper */", "/* as \x1b[2J it was */")
    program = sep.build(tmp_path / "edited", source=original)
    recording = record("edited.sep", program)
    (tmp_path / "edited.c").write_text(original.replace("it was", "it is now"))
    shown = text(recording, "--function", "outer")
    assert "it was" in shown and "it is now" not in shown and "\x1b" not in shown
    shown = text(recording, "--function", "outer",
                 env={**os.environ, "XDG_CACHE_HOME": str(tmp_path / "empty")})
    assert "it is now" not in shown and "No source text" in shown and "sqrtsd" in shown


def test_a_program_without_debug_information_has_assembly():
    program = sep.build("plain", SOURCE, "-g0").resolve()
    shown = text(record("plain.sep", program), "--function", "outer")
    assert "no source lines" in shown and re.search(r"% .* sqrtsd", shown)


@pytest.mark.statistical
def test_a_function_with_no_name_goes_by_what_the_report_calls_it():
    program = sep.build("bare", "-s", sep.PROGRAMS / "phases.c")
    sep.record("bare.sep", program.resolve(), 0.02, options=["-g"])
    label = re.search(r"bare\+0x\w+", sep.sepctl("report", "bare.sep").stdout)[0]
    listing = sep.sepctl("annotate", "bare.sep", "--function", label).stdout
    assert f"{label}  in " in listing and "imul" in listing
    assert label in sep.sepctl("report", "bare.sep", "--callers", label).stdout
    assert sep.report("bare.sep", "--function", label)["samples"] > 50
    assert sep.report("bare.sep", "--function", f"{label[:-1]}?")["samples"] > 50
