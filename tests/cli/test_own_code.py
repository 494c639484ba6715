"""Whose code is whose: --charge-to own, annotate's folding, and callers past libraries."""
import json
import os
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest

import own_referee
import sep

SYSTEM, DEPENDENCY, OWN = range(3)
SOURCES = {
    "/usr/include/c++/12/bits/stl_tree.h": SYSTEM,
    "/usr/include/nlohmann/json.hpp": SYSTEM,
    "/usr/bin/../lib/gcc/x86_64-linux-gnu/12/../../../../include/c++/12/vector": SYSTEM,
    "/opt/llvm/include/c++/v1/string": SYSTEM,
    "/opt/llvm/lib/clang/17/include/emmintrin.h": SYSTEM,
    "/opt/sdk/sysroot/usr/include/string.h": SYSTEM,
    "/rustc/59807616e1fa/library/alloc/src/alloc.rs": SYSTEM,
    "/rust/deps/hashbrown-0.15.2/src/raw/mod.rs": SYSTEM,
    "/home/u/.rustup/toolchains/stable/lib/rustlib/src/rust/library/core/src/cmp.rs": SYSTEM,
    "/opt/python/lib/python3.12/json/encoder.py": SYSTEM,
    "/opt/python/lib/python3.12/site-packages/numpy/core.py": DEPENDENCY,
    "/home/u/.cargo/registry/src/index.crates.io-6f17d22b/regex-1.10.2/src/lib.rs": DEPENDENCY,
    "/home/u/.cargo/git/checkouts/serde-1b10f8d7/a1b2c3d/src/de.rs": DEPENDENCY,
    "/home/u/go/pkg/mod/github.com/a/yaml@v1.2.3/scan.go": DEPENDENCY,
    "/home/u/app/third_party/zlib/deflate.c": DEPENDENCY,
    "/home/u/app/build/_deps/fmt-src/include/fmt/core.h": DEPENDENCY,
    "/home/u/app/node_modules/lodash/sort.js": DEPENDENCY,
    "/home/u/app/include/app/table.h": OWN,
    "/home/u/app/src/library/core/engine.c": OWN,
    "/home/u/app/src/log/writer.go": OWN,
    "/home/u@vpn/app/vendors.c": OWN,
    "/usr/src/app/server.c": OWN,
    "/usr/local/src/app/parse.c": OWN,
}


def allocate_through(chains, main="/home/u/app/main.c", opening="", *flags):
    """
    Records a program in which each chain of (file, inlined) calls down to one allocation, of the
    chain's number in KB. Function n of chain c is on line 100c + n, and `main` calls it on 100c.
    """
    functions, calls = ["void *malloc(unsigned long); void *volatile kept;", opening], []
    for c, chain in enumerate(chains, 1):
        body = f"kept = malloc({c * 1024});"
        for n, (file, inlined) in reversed(list(enumerate(chain, 1))):
            how = "inline __attribute__((always_inline))" if inlined else "__attribute__((noipa))"
            functions.append(f'#line {100 * c + n} "{file}"\nstatic {how} void f{c}_{n}(void) '
                             f'{{ {body} __asm__ volatile(""); }}')
            body = f"f{c}_{n}();"
        calls.append(f"#line {100 * c}\n{body}")
    program = sep.build("chains", *flags, source="\n".join(
        [*functions, f'#line 1 "{main}"\nint main(void) {{', *calls, "}"]))
    sep.sepctl("heap", "--force", "-o", "heap.sep", "--", program.resolve())
    return "heap.sep"


def payers(recording, *options):
    """The line that each chain's allocation is charged to, as a position in that chain."""
    rows = sep.report(recording, "--event", "allocated", "--charge-to", "own", *options,
                      by="line")["rows"]
    return {row["weight"] // 1024: row["line"] - row["weight"] // 1024 * 100 for row in rows}


@pytest.mark.parametrize("seed", range(3))
def test_the_nearest_frame_of_the_highest_rank_pays(seed):
    chance = random.Random(seed)
    chains = [[(file, chance.random() < 0.5)] for file in SOURCES]
    chains += [[(file, chance.random() < 0.5) for file in chance.choices(list(SOURCES), k=5)]
               for _ in range(40)]
    # With no own frame at all, dependencies stand in for them.
    for main, rank in ("/home/u/app/main.c", OWN), ("/usr/include/harness.h", SYSTEM):
        ranks = [[rank, *(SOURCES[file] for file, _ in chain)] for chain in chains]
        assert payers(allocate_through(chains, main)) == {
            c: max(range(len(chain)), key=lambda n: (chain[n], n))
            for c, chain in enumerate(ranks, 1)}


def test_the_package_that_holds_main_is_own():
    store = "/home/u/.cargo/registry/src/index.crates.io-6f17d22b"
    chain = [(f"{store}/grep-1.0.0/src/search.rs", False), (f"{store}/regex-1.0.0/lib.rs", True)]
    assert payers(allocate_through([chain], f"{store}/grep-1.0.0/src/main.rs")) == {1: 1}


@pytest.mark.parametrize("goroot", ["/opt/go-1.24/src/", ""], ids=["plain", "trimpath"])
def test_the_go_library_is_found_from_its_runtime(goroot):
    opening = (f'#line 1 "{goroot}runtime/proc.go"\nvoid start(void) __asm__("runtime.main");'
               '__attribute__((constructor)) void start(void) { kept = malloc(1); }')
    files = {f"{goroot}sort/sort.go": 0, f"{goroot}net/http/server.go": 0, "shop/sort/by.go": 1,
             "example.com/shop/log/log.go": 1, "gopkg.in/yaml.v3@v3.0.1/scan.go": 0}
    # Go's tables hold relative paths as they are.
    recording = allocate_through([[(file, False)] for file in files], "shop/main.go", opening,
                                 f"-fdebug-prefix-map={Path.cwd()}=")
    found = payers(recording)
    assert [found[c] for c in range(1, len(files) + 1)] == list(files.values())


def test_patterns_name_sources_directories_and_functions():
    recording = allocate_through([[("/app/src/a.c", False), ("/app/util/b.h", True),
                                   ("/usr/include/mine/c.h", True), ("/usr/include/d.h", True)]])
    for options, payer in {
            "": 2, "--system /app/util/*": 1, "--system /app/util": 1, "--system b.h": 1,
            "--system f1_2": 1, "--system /app/*": 0, "--system a.c,b.h": 0,
            "--own /usr/include/*": 4, "--own /usr/include/mine": 3, "--own chains": 2,
            "--system /usr/include/* --own /usr/include/mine/*": 3,
            "--own /usr/include/* --system /usr/include/d.h": 3,
            "--system chains --own /app/src/*": 1}.items():
        assert payers(recording, *options.split()) == {1: payer}, options
        assert "matches no" not in sep.sepctl("report", recording, "--charge-to", "own",
                                              *options.split()).stdout
    assert "--system /nowhere/* matches no" in sep.sepctl(
        "report", recording, "--charge-to", "own", "--system", "/nowhere/*").stdout


def test_every_view_stops_at_the_frame_that_pays():
    recording = allocate_through([[("/usr/include/sort.h", False), ("/app/a.c", True),
                                   ("/app/b.c", True), ("/usr/include/new.h", True)]])
    charged = recording, "--event", "allocated", "--charge-to", "own"
    row, = sep.report(*charged, by="function,inlined,stack")["rows"]
    assert (row["function"], row["inlined"]) == ("f1_2", "f1_3")
    assert row["stack"][-4:] == ["main", "f1_1", "f1_2", "f1_3"]
    for form in "folded", "perf-script", "callgrind":
        text = sep.sepctl("export", *charged, "--format", form, "-o", "-").stdout
        assert "f1_3" in text and "f1_4" not in text, form
    assert not sep.report(*charged, "--function", "f1_4")["rows"]


def callers(recording, *options):
    rows = json.loads(sep.sepctl("report", recording, "--event", "allocated", *options,
                                 "--limit", 0, "--format", "json").stdout)["rows"]
    for row in rows:
        above = rows[row["parent"]]["path"] if row["parent"] is not None else ()
        row["path"] = (*above, row["function"])
    return {row["path"]: row["total_weight"] // 1024 for row in rows}


def test_callers_lead_past_libraries_to_own_lines():
    library = [("/usr/include/vector.h", False), ("/usr/include/new.h", True)]
    recording = allocate_through([[("/app/a.c", False), *library, ("/usr/include/b.h", False)],
                                  [("/app/a.c", False), ("/app/b.c", False)]])
    assert callers(recording, "--callers", "f1_4") == {
        ("f1_4",): 1, ("f1_4", "f1_3"): 1, ("f1_4", "f1_3", "f1_1"): 1}
    assert list(callers(recording, "--callers", "f1_4", "--own", "vector.h"))[-1][-1] == "f1_2"
    assert list(callers(recording, "--callers", "f2_2")) == [("f2_2",), ("f2_2", "f2_1")]
    chain = "main", "f1_1", "f1_2", "f1_3", "f1_4"
    for depth in range(1, 5):
        assert list(callers(recording, "--callers", "f1_4", "--depth", depth)) == [
            chain[::-1][:n + 1] for n in range(depth + 1)]
        assert [path for path in callers(recording, "--callees", "main", "--depth", depth)
                if "f2_1" not in path] == [chain[:n + 1] for n in range(depth + 1)]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return tmp_path_factory.mktemp("project")


def record_words(project, source, build, argument):
    """The program and its recording, both in the project's directory."""
    program = project / f"words-{len(list(project.iterdir()))}"
    shutil.copy(sep.PROGRAMS / source, project)
    sep.run(*build.split(), "-o", program, project / source,
            env={**os.environ, "GOCACHE": str(project / "cache")})
    return program, sep.record(f"{program}.sep", program, argument, options=["-g"])


@pytest.fixture(scope="module")
def cpp(project):
    return record_words(project, "words.cpp", "g++ -O2 -g", 40)


@pytest.mark.parametrize("recipe", [None, ("words.cpp", "clang++ -O2 -g", 40),
                                    ("words.rs", "rustc -O -g", 0.5), ("words.go", "go build", 40)],
                         ids=["g++", "clang++", "rustc", "go"])
def test_samples_land_on_the_lines_that_the_referee_names(project, cpp, recipe):
    program, recording = record_words(project, *recipe) if recipe else cpp
    expected = own_referee.own_lines(program, project,
                                     list(own_referee.stacks_in(program, recording)))
    assert expected.total() > 100
    assert own_referee.score(expected, project, recording)[1] >= 95


def test_go_is_told_apart_without_dwarf(project):
    _, recording = record_words(project, "words.go", "go build -ldflags=-w", 20)
    rows = sep.report(recording, "--charge-to", "own", by="stack")["rows"]
    leaves = {row["stack"][-1] for row in rows if "main.main" in row["stack"]}
    assert "main.rank" in leaves and all(name.startswith("main.") for name in leaves)


def test_without_debug_information_names_decide(project):
    _, recording = record_words(project, "words.cpp", "g++ -O1 -fno-inline", 5)
    rows = sep.report(recording, "--charge-to", "own", by="stack")["rows"]
    leaves = {row["stack"][-1] for row in rows if "rank" in row["stack"]}
    assert "rank" in leaves and not any(name.startswith(("std::", "__gnu")) for name in leaves)


def line_of(remark):
    return (sep.PROGRAMS / "words.cpp").read_text().split(f"// {remark}")[0].count("\n") + 1


def test_callers_of_malloc_get_past_operator_new(cpp):
    rows = json.loads(sep.sepctl("report", cpp[1], "--callers", "malloc", "--format",
                                 "json").stdout)["rows"]
    assert any(row["depth"] == 2 and row["line"] == line_of("count") and
               rows[row["parent"]]["function"].startswith("operator new") for row in rows)


def annotated_lines(recording, *options):
    result = json.loads(sep.sepctl("annotate", recording, *options, "--format", "json").stdout)
    lines = Counter()
    for function in result["functions"]:
        for line in function["lines"]:
            lines[line["file"], line["line"]] += line["samples"]
    return +lines


def test_annotate_folds_library_code_under_the_line_that_uses_it(cpp):
    folded = annotated_lines(cpp[1], "--function", "rank", "--libraries", "fold")
    shown = annotated_lines(cpp[1], "--function", "rank")
    assert {Path(file).name for file, _ in folded} == {"words.cpp"}
    assert any(file.startswith("/usr/include/") for file, _ in shown)
    assert folded.total() == pytest.approx(shown.total(), rel=0.02)  # some code has no line
    text = sep.sepctl("annotate", cpp[1], "--limit", 1).stdout
    assert "// count" in text and "--libraries show" in text and "/usr/include" not in text
    assert "/usr/include" in sep.sepctl("annotate", cpp[1], "rank", "--libraries", "show").stdout


@pytest.mark.parametrize("columns", [80, 100])
@pytest.mark.parametrize("libraries", ["fold", "show"])
def test_annotate_fits_the_terminal(cpp, columns, libraries):
    text = sep.sepctl("annotate", cpp[1], "--libraries", libraries,
                      env={**os.environ, "COLUMNS": str(columns)}).stdout
    assert max(map(len, text.splitlines())) <= columns


def test_annotate_and_report_charge_the_same_lines(cpp):
    def own(lines):
        return {key: count for key, count in lines.items() if key[0].endswith("words.cpp")}

    rows = sep.report(cpp[1], "--charge-to", "own", by="line")["rows"]
    reported = own({(row["file"], row["line"]): row["samples"] for row in rows if row["line"]})
    assert own(annotated_lines(cpp[1], "--charge-to", "own")) == reported
    assert line_of("compare") in {line for _, line in reported}
