"""Text that people read: names that differ and can be typed, lines that fit, the answer first."""
import json
import random
import re
import shutil

import pytest

import perf_file
from sep import ROOT, build, record, report, run, sepctl
from tables import lines_above_table, rows_of, shown

KEPT = ROOT / "tests/recordings"
SIDES = [word for side in ("base", "new")
         for word in (f"--{side}", *sorted(KEPT.glob(f"bench/{side}-*.sep")))]


@pytest.fixture(scope="module")
def namesakes(tmp_path_factory):
    """Overloads, instances of a template, and static functions of one name."""
    directory = tmp_path_factory.mktemp("namesakes")
    spin = "{ for (volatile int i = 0; i < 20000000; i++); }"
    (directory / "other.cpp").write_text(f"static void step() {spin}\nvoid other() {{ step(); }}\n")
    program = build(directory / "app", directory / "other.cpp", "-O0", compiler="g++", source=f"""\
        #include <map>
        namespace library::detail {{
        template <class Table, class Input> struct lexer {{ static void scan() {spin} }};
        template <class Table> struct parser {{ static void parse() {spin} }};
        void put(int) {spin}
        void put(char) {spin}
        }}
        static void step() {spin}
        void other();
        int main() {{
            using namespace library::detail;
            lexer<std::map<int, int>, char>::scan(), lexer<std::map<int, int>, wchar_t>::scan();
            parser<std::map<int, int>>::parse(), put(1), put('1'), step(), other();
        }}""")
    return record(directory / "r.sep", program, options=["-g"])


SHORT = {"lexer<…, char>::scan", "lexer<…, wchar_t>::scan", "parser<…>::parse",
         "detail::put@app.cpp:5", "detail::put@app.cpp:6", "step@app.cpp", "step@other.cpp"}


@pytest.mark.parametrize("columns", [0, 80])
@pytest.mark.parametrize("view", ["", "--total", "--tree top-down", "--tree bottom-up"])
def test_every_view_has_the_same_short_names(namesakes, view, columns):
    rows = rows_of(shown(columns, "report", namesakes, *view.split()))
    assert {re.split("  |\n", row.lstrip("├└│ "))[0] for row in rows} >= SHORT


@pytest.mark.parametrize("name", sorted(SHORT))
def test_a_short_name_chooses_its_function_alone(namesakes, name):
    assert len(report(namesakes, "--function", name, by="function")["rows"]) == 1
    callers = json.loads(sepctl("report", namesakes, "--callers", name, "--format", "json").stdout)
    assert [row["depth"] for row in callers["rows"]].count(0) == 1
    listing = json.loads(sepctl("annotate", namesakes, "--function", name, "--format",
                                "json").stdout)
    assert len(listing["functions"]) == 1
    own = report(namesakes, "--charge-to", "own", "--system", name, by="function")["rows"]
    assert sum(row["function"].endswith(("scan", "parse", "put", "step")) for row in own
               if row["function"]) == len(SHORT) - 1


def test_full_names_are_in_data_and_behind_an_option(namesakes):
    full = "library::detail::parser<std::map<int, int, std::less<int>, "
    for arguments in ("report --format json", "report --format csv", "report --full-names",
                      "report --total --full-names", "export --format folded"):
        assert full in sepctl(*arguments.split(), namesakes).stdout
    assert full not in sepctl("report", namesakes, "--by", "stack").stdout
    folded = sepctl("export", "--format", "folded", "--short-names", namesakes).stdout
    assert {line.rsplit(" ", 1)[0].split(";")[-1] for line in folded.splitlines()} >= SHORT
    compared = sepctl("compare", "--base", namesakes, "--new", namesakes, "--format", "markdown")
    assert "| `parser<…>::parse` |" in compared.stdout


@pytest.mark.parametrize("columns", [66, 80, 100])
def test_every_kind_of_recording_fits(columns):
    for arguments in ("topdown.sep", "topdown.sep --by core,function", "memory.sep --by cacheline",
                      "heap.sep", "heap.sep --live-bytes", "waits.sep --by syscall,stack",
                      "waits.sep --tree top-down", "jit.sep --by tier,line --flat"):
        name, *options = arguments.split()
        assert lines_above_table(shown(columns, "report", KEPT / name, *options)) <= 4
    for by in ("function", "line", "stack"):
        assert lines_above_table(shown(columns, "compare", *SIDES, "--by", by)) <= 4


@pytest.mark.parametrize("files", ["topdown.sep", "memory.sep", "jit.sep", "bench/*.sep"])
def test_a_listing_of_many_columns_fits_and_loses_no_share(files):
    def shares(columns):
        lines = shown(columns, "annotate", *sorted(KEPT.glob(files)), "--limit", 3)
        return sorted(share for line in lines if not re.match(r" *[\d.]+% (of|with)", line)
                      for share in re.findall(r"[\d.]+%", re.match(r"[ \d.,%~?]*", line)[0]))
    assert shares(66) == shares(80) == shares(100) == shares(0) != []


def test_a_narrow_listing_cuts_no_instruction_or_name(namesakes):
    def code(columns):
        text = "".join(shown(columns, "annotate", namesakes, "main", "--view", "assembly"))
        return re.findall(r"call0x(.*?(?:scan|parse))", re.sub(r"[\s│]", "", text))
    assert code(66) == code(0) != []


def test_a_table_too_wide_loses_no_figure():
    def figures(columns):
        lines = shown(columns, "report", KEPT / "topdown.sep")
        return sorted(figure for line in lines if "add_up@shop.c  " in line
                      for figure in re.findall(r"[\d.]+%", line))
    assert figures(80) == figures(0) and len(figures(0)) == 9


def test_stacks_keep_their_leaves_and_paths_their_lines():
    def ends(columns, by, separator):
        return [re.split(separator, "".join(row.split()))[-1] for row in rows_of(
            shown(columns, "report", KEPT / "stacks.sep", "--by", by))]
    assert ends(60, "stack", ";") == ends(0, "stack", ";")
    assert ends(50, "function,line", "/") == ends(0, "function,line", "/")


def test_a_module_loses_its_version_only_if_that_tells_it_from_no_other():
    libraries = ["libalone.so.1.0-" + "x" * 40, *(f"libtwin.so.{n}" for n in (1, 2))]
    data = perf_file.write(perf_file.event(), *(
        part for n, name in enumerate(libraries, 1)
        for part in (perf_file.mapping(f"/gone/{name}", n << 16, 4096), perf_file.sample(n << 16))))
    assert {row.split()[-1] for row in rows_of(shown(70, "report", data))} == {
        "libalone…", *libraries[1:]}


def test_any_name_is_whole_at_any_width():
    chance = random.Random(21)
    pieces = ["::", "<", ">", ", ", "(", ")", ".", ";", "/", "名前", "e\u0301", "operator", "x" * 30]
    names = {"f" + "".join(chance.choices(pieces, k=chance.randrange(30))) + "z" for _ in range(30)}
    with open(f"perf-{perf_file.PID}.map", "w") as table:
        table.writelines(f"{0x10000 + 16 * n:x} 10 {name}\n" for n, name in enumerate(names))
    data = perf_file.write(perf_file.event(), perf_file.mapping("//anon", 0x10000, 0x1000),
                           *(perf_file.sample(0x10000 + 16 * n) for n in range(len(names))))

    def table(columns):
        lines = shown(columns, "report", data, "--search-binaries", ".")
        return ["".join(row.split()) for row in rows_of(lines)]
    assert len(set(table(0))) == len(names)
    for columns in chance.sample(range(60, 140), 8):
        assert table(columns) == table(0)
    for columns in (2, 7, 20, 33):
        assert shown(columns, "report", data, "--search-binaries", ".")


def made_with_unnamed(count, name="made.data"):
    """Of 1,000 samples, some are in a library that is gone."""
    program = build("app", "-no-pie", "-Wl,--build-id=0x" + "ab" * 20, source="int main() {}")
    main = int(re.search(r"(\w+) T main", run("nm", program).stdout)[1], 16)
    return shutil.move(perf_file.write(
        perf_file.event(), perf_file.build_id(program.resolve().as_posix(), "ab" * 20, 2),
        perf_file.mapping(program.resolve().as_posix(), 0x401000, 0x1000, 0x1000),
        perf_file.mapping(f"/gone/lib{count}.so", 0x10000, 0x1000),
        *(perf_file.sample(0x10000 if n < count else main) for n in range(1000))), name)


@pytest.mark.parametrize("count, rank", [(5, "minor"), (50, "note"), (600, "warning")])
def test_a_notes_place_follows_from_its_share(count, rank):
    data = made_with_unnamed(count)
    assert [note["rank"] for note in report(data)["notes"] if note["topic"] == "names"] == [rank]
    lines = shown(0, "report", data)
    places = [n < lines_above_table(lines) for n, line in enumerate(lines) if "No names" in line]
    assert places == {"minor": [], "note": [False], "warning": [True]}[rank]
    assert ("--all-notes" in lines[-1]) == (rank == "minor")
    assert sum("No names" in line for line in shown(0, "report", data, "--all-notes")) == 1
    narrow = shown(60, "report", data)
    assert narrow[2].startswith("Warning: No names") == (rank == "warning")
    assert rank == "minor" or "--search-binaries" in "".join(narrow)


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_notes_are_merged_across_runs(form):
    base, new = made_with_unnamed(20, "a.data"), made_with_unnamed(60, "b.data")
    lines = shown(0, "compare", "--base", base, "--new", new, "--format", form)
    assert ["in lib20.so, lib60.so (4.0% of samples)" in line
            for line in lines if "No names" in line] == [True]
    assert "No verdicts" in lines[3]


def test_counts_of_cut_stacks_add_up_across_runs():
    def cut(*files):
        return sum(int(note["text"].split()[0]) for note in report(*files)["notes"]
                   if note["topic"] == "stacks")
    files = sorted(KEPT.glob("bench/*.sep"))
    assert cut(*files) == sum(map(cut, files)) > 1


def test_a_comparison_by_line_heads_its_columns_rightly():
    narrow, wide = (shown(columns, "compare", *SIDES, "--by", "line") for columns in (100, 0))
    assert any(line.startswith("function, line  ") for line in narrow)
    assert any(line.startswith("add_up, shop.c:22  ") for line in narrow)
    assert any(re.match("function  .*new source$", line) for line in wide)
