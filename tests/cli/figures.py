"""Reads the figures on the viewer's screen, and checks each against the command line's."""
import functools
import glob
import json
import os
import re
from collections import defaultdict

from sep import ROOT, sepctl

KEPT = ROOT / "tests/recordings"
SCREEN = """({
    view: document.body.dataset.shown,
    controls: Object.fromEntries([...document.querySelectorAll('[name]')].map(control =>
        [control.name, control.value])),
    menus: Object.fromEntries([...document.querySelectorAll('select')].map(menu =>
        [menu.name, [...menu.options].map(option => option.value)])),
    lane: document.querySelector('#lane-names .chosen')?.textContent ?? '',
    subject: document.querySelector('.subject')?.title ?? '',
    texts: Object.fromEntries(['#view h2', '#flame-status', '#function-total', '#status', 'dl'].map(
        selector => [selector, document.querySelector(selector)?.innerText ?? ''])),
    overflows: [document.documentElement, document.querySelector('#view')].some(
        element => element.scrollWidth > element.clientWidth),
    tables: [...document.querySelectorAll('#view table')].map(table => ({
        title: table.previousSibling?.textContent ?? '',
        headings: [...table.rows[0].cells].map(cell => cell.textContent),
        rows: [...table.tBodies[0].rows].map(row => ({
            level: Number(row.getAttribute('aria-level')), kind: row.className,
            cells: [...row.cells].map(cell => cell.textContent.trim()),
            names: [...row.querySelectorAll('.name')].map(cell => cell.title)}))})),
})"""
SCALES = {"": 1, "%": 1, "ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9, "k": 1e3, "M": 1e6, "G": 1e9,
          "B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


def shows(text, value):
    """Whether a figure is the value, to its last digit."""
    if not text:
        return not value
    digits, decimals, unit = re.fullmatch(r"([-+\d,]+)\.?(\d*) ?(\D*?)[~?]?", text).groups()
    shown = float(f"{digits.replace(',', '')}.{decimals}")
    return abs(shown - value / SCALES[unit]) <= 0.506 * 10**-len(decimals)


@functools.cache
def answer(*arguments):
    result = sepctl(*arguments, "--search-sources", KEPT / "sources", "--format", "json",
                    status=None)
    # What the command line refuses to show, the page must not have figures for.
    return json.loads(result.stdout) if result.stdout else defaultdict(list)


def files_of(version):
    return sorted(glob.glob(str(version)))


class Screen:
    """What the page shows, and the commands that should show the same."""

    def __init__(self, browser, versions, options=()):
        self.__dict__.update(browser.checked(SCREEN))
        self.versions, self.options, self.checks = versions, options, 0
        self.names = self.menus.get("Version", [""])
        self.version = self.names.index(self.controls.get("Version", ""))
        self.several = len(versions) > 1
        self.event = self.controls.get("Event")
        self.is_dealt = "--raw" not in options and "allocated" not in self.menus.get("Event", [])

    def filters(self):
        found = [*self.options]
        # Skid correction deals out an instruction's samples in turn, so ask for them in order.
        if self.controls["Time"] or self.is_dealt:
            found += ["--time", self.controls["Time"] or "0-1000000"]
        if "Idle waits" in self.controls:
            found += ["--idle", self.controls["Idle waits"]]
        if self.lane:
            key = self.controls["Lanes"]
            by_id = key in ("pid", "cpu") or key == "thread" and not self.several
            name = self.lane.split()[-1] if by_id else self.lane.replace(" -> ", ",")
            found += ["--process" if key == "pid" else f"--{key}", name]
        return found

    def ask(self, *arguments, version=None, event=True):
        chosen = ["--event", self.event] if event and self.event else []
        return answer(*arguments, *self.filters(), *chosen,
                      *files_of(self.versions[self.version if version is None else version]))

    def same(self, name):
        """Versions know modules by their base names, and `shop` was renamed."""
        if not self.several:
            return name
        return re.sub(r"shop -> dearer|dearer", "shop", re.sub(r"(^| in )/\S*/", r"\1", name))

    def function(self, row, field="function"):
        if not row[field]:
            return "?"
        return self.same("  in ".join(filter(None, [row[field], row["module"]])))

    def shown_function(self, title):
        return "?" if re.match(r"\[unknown\]|\S+\+0x\w+  in ", title) else self.same(title)

    def value(self, key, row):
        if key in ("function", "inlined"):
            return self.function(row, key)
        if key == "stack":
            return ";".join(name or "?" for name in row["stack"])
        if key == "line":
            return self.same(f"{row['file'] or '[unknown]'}:{row['line'] or '?'}")
        if key == "address":
            return self.same(f"{row['address'] or '?'} in {row['module'] or '[unknown]'}")
        number = not self.several and row.get({"thread": "tid", "waker": "waker_tid"}.get(key))
        name = "?" if row[key] is None else self.same(str(row[key]))
        return f"{name} {number}" if number else name

    def shown_value(self, key, title):
        if key in ("function", "inlined"):
            return self.shown_function(title)
        if key == "stack" or key == "syscall" and title != "[none]":
            return title
        return re.sub(r"^\[(none|unknown)\](?=$| \d)", "?", self.same(title))

    def expect(self, row, cells, candidates):
        """One of the candidates, each a dictionary by heading, has the row's figures."""
        self.checks += 1
        assert any(all(shows(cells[heading], value) for heading, value in candidate.items()
                       if heading in cells) for candidate in candidates), (row, cells, candidates)

    def expect_weights(self, row, cells, candidates_of):
        """Each version's column, and the change between them. One may have only a namesake."""
        weights = [candidates_of(v) for v in range(len(self.versions))]
        is_alone = not re.search(r"@|\[|:\d|0x", "".join(row["cells"]))
        means = [[weight / len(files_of(version))
                  for weight in own + [0] * (not own or not is_alone)]
                 for version, own in zip(self.versions, weights)]
        for name, weights in zip(self.names, means):
            self.expect(row, cells, [{name: weight} for weight in weights])
        before, after = ([w for w in means[v] if shows(cells[self.names[v]], w)] for v in (0, -1))
        if before[0] and after[0] and cells.get("Change", "over 100x") != "over 100x":
            self.expect(row, cells, [{"Change": 100 * (b / a - 1)} for a in before for b in after])
        elif "Change" in cells:
            assert cells["Change"] == ("new" if not before[0] else "gone" if not after[0]
                                       else "over 100x")


def figured(table):
    """The rows that have figures, with their cells by heading."""
    return [(row, dict(zip(table["headings"], row["cells"]))) for row in table["rows"]
            if len(row["cells"]) > 1]


def check_table(screen, keys):
    by_event = "event" in keys

    @functools.cache
    def grouped(version, event=screen.event):
        events = ",".join(screen.menus.get("Event", [])) if by_event else event
        chosen = ["--event", events] if events else []
        result = screen.ask("report", "--by", ",".join(keys), *chosen, version=version, event=False)
        rows = defaultdict(list)
        for row in result["rows"]:
            rows[tuple(screen.value(key, row) for key in keys)].append(row)
        for same in rows.values():
            if screen.several and len(same) > 1:  # threads of one name are one row
                same.append({field: sum(row[field] for row in same)
                             for field in ("weight", "samples", "percent")})
        return rows

    if not screen.tables:
        assert not grouped(screen.version)
        return
    table = screen.tables[0]
    for row, cells in figured(table):
        name = tuple(screen.shown_value(key, title) for key, title in zip(keys, row["names"]))
        if "stack" in keys:  # a frame with no name is its module in brackets
            at = keys.index("stack")
            name = (*name[:at], re.sub(r"(?<![^;])\[(?!cut)[^;]*\](?![^;])", "?",
                                       name[at]), *name[at + 1:])
        # JSON has one row for a module's nameless functions, where text and the page have several.
        if any(key in ("function", "inlined") and value == "?" for key, value in zip(keys, name)):
            continue
        # Nor does it say which of two namesakes a thread's row has, for adding up threads.
        if screen.several and "thread" in keys and "@" in "".join(row["cells"]):
            continue
        wanted = [{"Share": each["percent"], "Weight": each["weight"],
                   **({table["headings"][1]: each["weight"]} if not screen.several else {}),
                   **({"±": each["error"]} if "error" in each and cells.get("±") else {}),
                   **dict.fromkeys(("Samples", "Calls", "Blocks", "Waits", "Count"),
                                   each["samples"])} for each in grouped(screen.version)[name]]
        screen.expect(row, cells, wanted + [{"Share": 0, "Samples": 0}] * screen.several)
        if screen.several:
            screen.expect_weights(row, cells,
                                  lambda v: [each["weight"] for each in grouped(v)[name]])
        for other in set(screen.menus.get("Event", [])) & set(cells) - {screen.event}:
            field = "samples" if other == "temporary" else "weight"
            rows = grouped(screen.version, other)[name]
            screen.expect(row, cells, [{other: each[field]} for each in rows]
                          + [{other: 0}] * (len(rows) < len(wanted)))
        if "Total" in cells and (totals := screen.ask("report", "--total")["rows"]):
            screen.expect(row, cells, [{"Total": each["total_percent"]} for each in totals
                                       if screen.function(each) == name[0]]
                          + [{"Total": 0}] * screen.several)
    if screen.view == "table" and not screen.several and not {"function", "inlined"} & set(keys):
        more = re.findall(r"^⋯ ([\d,]+) more", table["rows"][-1]["cells"][0])
        assert len(figured(table)) + int((more or ["0"])[0].replace(",", "")) == sum(
            map(len, grouped(0).values()))


def check_calls(screen, table, names_of, ask):
    """`ask` gives a version's rows by name."""
    for (row, cells), name in zip(figured(table), names_of):
        wanted = [{"Total": each["total_percent"], "Share": each["total_percent"],
                   "Self": each["self_percent"],
                   **({table["headings"][1]: each["total_weight"]} if not screen.several else {})}
                  for each in ask(screen.version)[name]]
        screen.expect(row, cells, wanted + [{"Total": 0, "Share": 0}] * screen.several)
        if screen.several:
            screen.expect_weights(row, cells,
                                  lambda v: [each["total_weight"] for each in ask(v)[name]])


def tree_rows(screen, direction, version):
    rows, paths = defaultdict(list), []
    for row in screen.ask("report", "--tree", direction, "--limit", 0, version=version)["rows"]:
        above = () if row["parent"] is None else paths[row["parent"]]
        paths.append((*above, (screen.function(row), row["inlined"])))
        rows[paths[-1]].append(row)
    return rows


def check_tree(screen):
    ask = functools.cache(lambda version: tree_rows(screen, screen.view, version))
    if not screen.tables:
        assert not ask(screen.version)
        return
    paths, path = [], ()
    for row, cells in figured(screen.tables[0]):
        path = (*path[:row["level"] - 1],
                (screen.shown_function(row["names"][0]), cells["Function"].endswith("(inlined)")))
        paths.append(path)
    check_calls(screen, screen.tables[0], paths, ask)
    if not screen.several and all(len(row["cells"]) > 1 for row in screen.tables[0]["rows"]):
        parents = {path[:-1] for path in paths if len(ask(0).get(path[:-1], [])) < 2}
        missing = {path for path in ask(0) if path[:-1] in parents} - set(paths)
        assert not missing, missing


def subject_of(screen):
    return re.sub(r"[*?,\[\]]", "?", screen.subject.split("  in ")[0])


def check_callers(screen):
    for table in screen.tables:
        @functools.cache
        def ask(version):
            rows, wanted = defaultdict(list), False
            for row in screen.ask("report", f"--{table['title'].lower()}", subject_of(screen),
                                  version=version)["rows"]:
                if not row["depth"]:
                    wanted = screen.function(row) == screen.shown_function(screen.subject)
                elif wanted:
                    line = row["file"] and row["line"] and \
                        f"{os.path.basename(row['file'])}:{row['line']}"
                    rows[screen.function(row), line or ""].append(row)
            return rows
        check_calls(screen, table, [(screen.shown_function(row["names"][0]), row["cells"][-1])
                                    for row, _ in figured(table)], ask)


def check_flames(screen):
    if not screen.texts["#status"]:
        return
    share, weight = re.search(r"([\d.]+%) +([\d.]+(?: \w+)?)?$", re.split(
        r"\s\S+: ", screen.texts["#flame-status"])[screen.version + screen.several]).groups()
    runs = len(files_of(screen.versions[screen.version]))
    name = screen.shown_function(screen.texts["#status"].replace(" in ", "  in "))
    screen.expect(name, {"share": share, "weight": weight}, [
        {"share": row["total_percent"], "weight": row["total_weight"] / runs}
        for path, rows in tree_rows(screen, "top-down", screen.version).items()
        if path[-1][0] == name for row in rows])


def check_source(screen):
    if not screen.tables:
        return
    hosts = [host for row in screen.tables[-1]["rows"]
             for host in re.findall(r"^Inlined into (.+?)(?:, [^<>()]*)?$", row["cells"][0])]
    names = [f"--function={name}" for name in [subject_of(screen), *hosts]]
    result = screen.ask("annotate", *names, "--view", "source,assembly", "--libraries", "fold")
    samples = [column["samples"] for column in result["columns"]]
    known = defaultdict(list)
    for function in result["functions"]:
        for row in function["instructions"] + function["lines"]:
            runs = row.get("columns", [row])
            count = {field: sum(run[field] for run in runs)
                     for field in ("samples", "raw_samples", "shared", "doubtful")}
            marks = [mark for mark, field in (("?", "doubtful"), ("~", "shared"))
                     if count[field] and 4 * count[field] >= count["samples"]]
            known[row["address"][2:] if "address" in row else str(row["line"])].append((marks[:1], {
                "Raw": count["raw_samples"],
                **dict.fromkeys(("Samples", "Calls", "Blocks", "Waits"), count["samples"]),
                **({"Self": row["percent"], "Total": row["inclusive_percent"]}
                   if len(samples) == 1 else {})}))
    for table in screen.tables:
        for row, cells in figured(table):
            mark = re.findall("[~?]", "".join(row["cells"][:-1]))
            if row["kind"] != "inner" and any(row["cells"][:-2]):
                wanted = [figures for marks, figures in known[row["cells"][-2]] if marks == mark]
                screen.expect(row, cells, wanted + [{"Samples": 0, "Total": 0}] * screen.several)


def check_comparison(screen):
    sides = ["--base", *files_of(screen.versions[0]), "--new", *files_of(screen.versions[1])]
    by_function, by_line = (answer("compare", *sides, "--by", by) for by in ("function", "line"))
    function = None
    for row, cells in figured(screen.tables[0]):
        if row["kind"].endswith("inner"):
            wanted = [each for each in by_line["rows"] if each["function"] == function and
                      (f":{each['line']} " in cells["Function"] + " " or not each["line"])]
        elif cells["Function"].startswith("Total: "):
            wanted = [each for each in by_function["totals"]
                      if each["event"] == cells["Function"][7:]]
        else:
            function = row["names"][0].split("  in ")[0].replace("[unknown]", "") or None
            wanted = [each for each in by_function["rows"] if each["function"] == function]
        if cells.get("Interval"):
            cells["low"], cells["high"] = cells["Interval"].split(" to ")
        screen.expect(row, {heading: text for heading, text in cells.items()
                            if text not in ("new", "gone", "over 100x")}, [
            {screen.names[0]: each["base"], screen.names[1]: each["new"],
             "Change": each["change_percent"], "low": each["low"], "high": each["high"]}
            for each in wanted
            if cells.get("Verdict", each["verdict"]).startswith(each["verdict"])])


def check_heap(screen):
    rows = screen.ask("report", "--live-bytes", event=False)["rows"]
    if rows:  # it has none after the last allocation, where the chart goes on level
        screen.expect("chart", {"most": screen.texts["#view h2"].split("at most ")[1]},
                      [{"most": max(row["live_bytes"] for row in rows)}])
    check_table(screen, ["line", "function"])


def check_summary(screen):
    runs = len(files_of(screen.versions[screen.version]))
    for name, weight, count in re.findall(r"(.+)\n(.+) in ([\d,]+) ", screen.texts["dl"]):
        events = screen.ask("report", "--by", "event", "--event", name, event=False)["events"]
        screen.expect(name, {"weight": weight, "count": count},
                      [{"weight": each["weight"] / runs, "count": each["samples"]}
                       for each in events] or [{"weight": 0, "count": 0}])
    check_table(screen, ["function"])


def check(screen, has_stacks=True):
    """Returns the number of checks."""
    assert not screen.overflows
    if screen.view == "table":
        check_table(screen, [key for key in (screen.controls["Group by"], screen.controls["then"])
                             if key != "nothing"])
    elif screen.view in ("top-down", "bottom-up", "callers", "flames") and not has_stacks:
        return 0
    elif screen.subject and screen.shown_function(screen.subject) == "?":
        return 0
    else:
        {"summary": check_summary, "top-down": check_tree, "bottom-up": check_tree,
         "callers": check_callers, "flames": check_flames, "source": check_source,
         "comparison": check_comparison, "heap": check_heap}[screen.view](screen)
    return screen.checks
