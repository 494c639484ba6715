"""Every view agrees on which functions are the same. The kept recordings have two add_up()s."""
import json
import re
from pathlib import Path

from sep import ROOT, build, sepctl

KEPT = ROOT / "tests/recordings"


def rows(*arguments):
    return json.loads(sepctl("report", "--format", "json", *arguments).stdout)["rows"]


def page_functions(*recordings):
    sepctl("html", "-o", "page.html", *recordings)
    data = json.loads(re.search('id="data">(.*?)</script>', Path("page.html").read_text())[1])
    return [function[3] if len(function) > 3 else function[0] for function in data["functions"]]


def test_stacks_keep_namesakes_apart_as_functions_do():
    functions = [row["samples"] for row in rows(KEPT / "flat.sep") if row["function"] == "add_up"]
    stacks = rows("--by", "stack,function", KEPT / "flat.sep")
    alone = [row["samples"] for row in rows("--by", "stack", KEPT / "flat.sep")
             if row["stack"] == ["add_up"]]
    assert len(functions) == 2
    assert alone == [row["samples"] for row in stacks if row["stack"] == ["add_up"]]
    assert len(alone) == 2


def test_the_viewer_pairs_functions_across_builds_but_keeps_namesakes_apart():
    names = page_functions(KEPT / "stacks.sep", KEPT / "bench/new-01.sep")
    assert names.count("add_up") == 2
    assert names.count("haggle") == 1


def test_annotation_pairs_the_functions_of_a_renamed_binary():
    listed = json.loads(sepctl("annotate", "--function", "add_up", "--format", "json",
                               KEPT / "stacks.sep", KEPT / "bench/new-01.sep").stdout)["functions"]
    assert [[column["samples"] > 0 for column in function["columns"]]
            for function in listed] == [[True, True]] * 2


def test_builds_keep_apart_inlined_namesakes_and_those_in_files_of_one_name():
    sizes = {"a/util.c": 100, "b/util.c": 200, "c.c": 300, "d.c": 400}
    for path, size in sizes.items():
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(f"""#include <stdlib.h>
            static {"__attribute__((noipa)) void take" if "/" in path else "inline void grab"}() {{
                void *volatile block = malloc({size});
            }}
            void {path[0]}(void) {{ {"take" if "/" in path else "grab"}(); }}""")
    build("app", *sizes, source="void a(), b(), c(), d(); int main() { a(); b(); c(); d(); }")
    for name in "old.sep", "new.sep":
        sepctl("heap", "-o", name, "./app")
    names = page_functions("old.sep", "new.sep")
    assert names.count("take") == names.count("grab") == 2
    compared = json.loads(sepctl("compare", "old.sep", "new.sep", "--event", "allocated",
                                 "--format", "json").stdout)["rows"]
    assert {row["file"]: row["new"] for row in compared if row["function"] == "take"} == {
        "a/util.c": 100, "b/util.c": 200}
