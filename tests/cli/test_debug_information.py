"""Lines and inlined frames, from every form and place that debug information takes."""
import ctypes
import functools
import http.server
import os
import random
import re
import shutil
import struct
import threading
from pathlib import Path

import pytest

from sep import SEPCTL, build, needs_root, report, run, sepctl, share
from symbols import (INLINED_TRUTH, SHORT, build_id, by_id, hottest, inlined, move, notes, profile,
                     spinner, split_debug, symbol_ranges)


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-gdwarf-2"), ("gcc", "-gdwarf-4 -gz=zlib-gnu"), ("gcc", "-gdwarf-5 -gz=zlib"),
    ("gcc", "-gdwarf64"), ("gcc", "-flto"), ("gcc", "-g1"), ("gcc", "-static"),
    ("gcc", "-Wl,--compress-debug-sections=zstd"),
    ("clang", "-gdwarf-4"), ("clang", "-gdwarf-5 -ffunction-sections"),
    ("clang", "-gline-tables-only"),
])
def test_every_kind_of_dwarf(compiler, flags):
    program = inlined("app", *flags.split(), compiler=compiler)
    assert hottest(profile(program)) == INLINED_TRUTH


@pytest.mark.skipif(shutil.disk_usage("/tmp").free < 2 << 30, reason="needs room for a cache")
def test_a_damaged_copy_of_an_inflated_section_is_replaced(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("cache"))
    Path("long.c").write_text("".join(f"int {letter * 50000};\n" for letter in "abc"))
    recording = profile(inlined("app", "-gz=zlib", "long.c"))
    copy, = (path for path in Path("cache/sep/sections").iterdir()
             if b"a" * 50000 in path.read_bytes())
    sound, inode = copy.read_bytes(), copy.stat().st_ino
    with copy.open("rb"):  # so that a successor cannot take its inode
        sepctl("resolve", recording)
        assert copy.stat().st_ino == inode
    assert b"middle" in sound
    for damaged in (sound.replace(b"middle", b"muddle"), sound[:5000]):
        copy.write_bytes(damaged)
        sepctl("resolve", recording)
        assert hottest(recording) == INLINED_TRUTH and copy.read_bytes() == sound


@pytest.mark.parametrize("identity", ["sha1", "none"])
@pytest.mark.parametrize("place", ["app.debug", ".debug/app.debug"])
def test_debuglink_past_a_decoy(place, identity):
    program = inlined("app", f"-Wl,--build-id={identity}")
    split_debug(program, place, link=True)
    decoy = "app.debug" if place != "app.debug" else ".debug/app.debug"
    split_debug(spinner("other", "decoy", f"-Wl,--build-id={identity}"), decoy)
    assert hottest(profile(program)) == INLINED_TRUTH

    os.replace(decoy, place)
    assert hottest(profile(program))["function"] is None
    assert notes("run.sep", "from another build")


def test_build_id_tree_past_a_decoy():
    program = inlined("app")
    split_debug(program, by_id("right", program))
    split_debug(spinner("other", "decoy"), by_id("wrong", program))
    recording = profile(program)
    assert hottest(recording, "--search-binaries", "wrong")["function"] is None
    assert hottest(recording, "--search-binaries", "wrong",
                   "--search-binaries", "right") == INLINED_TRUTH


def test_debug_package_needs_no_option():
    library = run("gcc", "-print-file-name=libc.so.6").stdout.strip()
    if not by_id("/usr/lib/debug", library).exists():
        pytest.skip("libc's debug package is not installed")
    program = build("app", "-fno-builtin", source="""
        #include <string.h>
        char from[1 << 16], to[1 << 16];
        int main(void) { for (int i = 0; i < 60000; i++) memcpy(to, from, sizeof(to)); }""")
    row = report(profile(program), by="function,file")["rows"][0]
    assert re.match("__mem(cpy|move)_", row["function"]) and row["file"].endswith(".S")


@pytest.fixture
def server(tmp_path):
    """A debuginfod server on this machine that serves the directory `served`."""
    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            httpd.asked.append(self.path)

    httpd = http.server.HTTPServer(("127.0.0.1", 0),
                                   functools.partial(Handler, directory=tmp_path / "served"))
    httpd.asked = []
    threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
    yield httpd
    httpd.shutdown()
    httpd.server_close()


def naming_only(server):
    environment = {name: value for name, value in os.environ.items()
                   if not name.lower().endswith("_proxy")}
    return {**environment, "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}"}


def test_debuginfod_is_not_asked_by_default(server):
    program = inlined("app")
    split_debug(program, f"served/buildid/{build_id(program)}/debuginfo")
    environment = naming_only(server)
    recording = profile(program, env=environment)
    sepctl("report", recording, "--search-binaries", ".", env=environment)
    profile(inlined("whole"), output="whole.sep", env=environment)
    os.unlink("inlined.h")
    environment["XDG_CACHE_HOME"] = str(Path("empty").resolve())
    sepctl("annotate", "whole.sep", "--function", "outer", env=environment)
    sepctl("html", "whole.sep", "-o", "whole.html", env=environment)
    assert not server.asked
    assert "outer" in sepctl("report", recording, "--debuginfod", env=environment).stdout
    assert "DEBUGINFOD_URLS" in sepctl("report", recording, "--debuginfod", status=2).stderr


@needs_root
def test_a_distributions_server_hears_of_private_files_only_on_request(server):
    program = inlined("app")
    split_debug(program, f"served/buildid/{build_id(program)}/debuginfo")
    recording = profile(program)
    with_defaults = ("unshare", "-m", "sh", "-c", """
        mkdir -p over/debuginfod && echo $DEBUGINFOD_URLS > over/debuginfod/mine.urls &&
        mount --bind over /etc && exec "$@" """, "sh", SEPCTL)
    run(*with_defaults, "resolve", recording, env=naming_only(server))
    assert build_id(program) not in str(server.asked)
    run(*with_defaults, "resolve", recording, "--debuginfod", env=naming_only(server))
    assert hottest(recording) == INLINED_TRUTH


def test_resolve_asks_a_server_that_the_user_named(server):
    program = inlined("app")
    split_debug(program, f"served/buildid/{build_id(program)}/debuginfo")
    recording = profile(program)
    assert hottest(recording)["function"] is None

    environment = naming_only(server)
    sepctl("resolve", recording, env=environment)
    assert hottest(recording) == INLINED_TRUTH

    header = Path("inlined.h").resolve()
    move(header, f"served/buildid/{build_id(program)}/source{header}")
    environment["XDG_CACHE_HOME"] = str(Path("empty").resolve())
    assert "SPIN(" in sepctl("annotate", recording, "--function", "outer", env=environment).stdout


@pytest.mark.statistical
def test_debug_file_is_read_once_for_many_processes():
    program = spinner("app", "spin", seconds=0.0005)
    debug = split_debug(program, "app.debug", link=True)
    libc, opened, closed = ctypes.CDLL(None), 0x20, 0x10
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb") as events:
        libc.inotify_add_watch(events.fileno(), bytes(debug), opened | closed)
        recording = profile("sh", "-c", "for i in $(seq 200); do ./app; done")
        assert [event[1] for event in struct.iter_unpack("4I", events.read())] == [opened, closed]
    assert share(report(recording), function="spin") > 10


@pytest.mark.parametrize("flags, options", [("-gdwarf-4", []), ("-gdwarf-5", ["--relative"]),
                                            ("-gdwarf-5", ["--dwarf-5"])])
def test_dwz(flags, options):
    program = inlined("app", flags)
    inlined("twin", flags)
    run("dwz", *options, "-m", Path("common.debug").resolve(), "app", "twin")
    assert re.search("gnu_debugaltlink|debug_sup", run("readelf", "-SW", program).stdout)
    assert hottest(profile(program)) == INLINED_TRUTH

    move("common.debug", "elsewhere/common.debug")
    without = hottest(profile(program))
    assert without["function"] == "outer" and without["line"] == 4 and all(without["stack"])
    assert len(notes("run.sep", "dwz")) == 1
    assert hottest("run.sep", "--search-binaries", "elsewhere") == INLINED_TRUTH


# A second unit, and a cold part, give the first non-zero bases and lists of ranges.
NEIGHBOUR = """
    #include <stdlib.h>
    static inline int step(int x) { if (x == 77) abort(); return x * rand(); }
    int neighbour(int x) { for (int i = 0; i < x; i++) x ^= step(x + i); return x; }
"""


@pytest.mark.parametrize("compiler, version, packer", [
    ("gcc", 4, "dwp"), ("gcc", 5, "llvm-dwp"), ("clang", 4, "llvm-dwp"), ("clang", 5, "llvm-dwp")])
def test_split_dwarf(compiler, version, packer):
    flags = ["-gsplit-dwarf", f"-gdwarf-{version}", "-ffunction-sections", "-c"]
    build("first.o", *flags, source=NEIGHBOUR, compiler=compiler)
    inlined("second.o", *flags, compiler=compiler)
    run(compiler, "-o", "app", "first.o", "second.o")
    assert hottest(profile("./app")) == INLINED_TRUTH

    run(packer, "-o", "packed", "first.dwo", "second.dwo")
    os.replace("first.dwo", "second.dwo")
    recording = profile("./app")
    assert hottest(recording) == {**INLINED_TRUTH, "inlined": "outer", "stack": ["outer"]}
    assert len(notes(recording, ".dwp")) == 1

    os.rename("packed", "app.dwp")
    sepctl("resolve", recording)
    assert hottest(recording) == INLINED_TRUTH and not notes(recording, ".dwp")


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
def test_discarded_function_does_not_lend_its_lines(linker):
    """The linker leaves it at address 0, from where it overlaps the code that was kept."""
    Path("unused.c").write_text("volatile int v;\nvoid unused(void) {\n" + "v++;\n" * 3000 + "}")
    program = inlined("app", "unused.c", "-ffunction-sections", "-Wl,--gc-sections",
                      f"-fuse-ld={linker}")
    assert "unused" not in symbol_ranges(program)
    assert hottest(profile(program)) == INLINED_TRUTH
    assert share(report("run.sep", by="file"), file=lambda file: "unused" in (file or "")) == 0


CXX_PROGRAM = """
    #include "spin.h"
    #define INLINE __attribute__((always_inline))
    namespace shapes {
    namespace { struct Hidden { INLINE void turn() { SPIN(%g); } }; }
    template <class T> struct Box { __attribute__((noinline)) void fill(T, int); };
    template <class T> void Box<T>::fill(T, int) { [&]() INLINE { Hidden().turn(); }(); }
    }
    int main() { shapes::Box<long>().fill(1, 2); }
""" % SHORT


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cxx_names(compiler):
    found = hottest(profile(build("app", source=CXX_PROGRAM, compiler=compiler)))
    assert found["function"] == found["stack"][0] == "shapes::Box<long>::fill"
    assert found["stack"][1].endswith("::operator()")
    assert found["inlined"] == "shapes::(anonymous namespace)::Hidden::turn"


@pytest.mark.skipif(not shutil.which("rustc"), reason="needs rustc")
def test_rust_names():
    Path("app.rs").write_text("""
        struct Mixer(u64);
        impl Mixer {
            #[inline(always)] fn step(&mut self) { self.0 = 1 + self.0 / (self.0 % 5 + 1) * 7; }
        }
        #[inline(never)] fn churn(mut mixer: Mixer) -> u64 {
            for _ in 0..15_000_000 { mixer.step(); }
            mixer.0
        }
        fn main() { println!("{}", churn(Mixer(std::env::args().count() as u64))); }""")
    run("rustc", "-O", "-g", "app.rs")
    found = hottest(profile("./app"))
    assert [re.sub("[<>]", "", name) for name in found["stack"]] == ["app::churn",
                                                                     "app::Mixer::step"]


def test_go_names():
    Path("app.go").write_text("""package main
        func step(x uint64) uint64 { return 1 + x/(x%5+1)*7 }
        //go:noinline
        func part(x uint64) uint64 { for i := 0; i < 15000000; i++ { x = step(x) }; return x }
        func main() { println(part(3)) }""")
    run("go", "build", "app.go", env={**os.environ, "GOCACHE": str(Path("cache").resolve())})
    assert hottest(profile("./app")) == {"function": "main.part", "inlined": "main.step", "line": 2,
                                         "file": "app.go", "stack": ["main.part", "main.step"]}


def test_function_nested_in_another():
    """gcc describes a local class's method inside the function that defines the class."""
    program = build("app", "-O0", compiler="g++", source="""#include "spin.h"
        __attribute__((always_inline)) inline void inner() { SPIN(%g); }
        int main() { struct Local { static void work() { inner(); } }; Local::work(); }""" % SHORT)
    assert hottest(profile(program))["stack"] == ["main::Local::work", "inner"]


@pytest.mark.statistical
def test_agrees_with_llvm_symbolizer():
    """At every sampled address of heavily inlined C++."""
    symbolizer = shutil.which("llvm-symbolizer") or shutil.which("llvm-symbolizer-14")
    program = build("app", compiler="g++", source="""
        #include <algorithm>
        #include <map>
        #include <vector>
        int main() {
            std::map<unsigned, std::vector<unsigned>> groups;
            for (unsigned i = 0, x = 1; i < 1500000; i++)
                groups[(x = x * 1664525 + 1013904223) >> 22].push_back(x);
            for (auto &group : groups) std::sort(group.second.begin(), group.second.end());
        }""")
    result = report(profile(program, frequency=10000), by="module,address,line,stack")
    rows = [row for row in result["rows"] if (row["module"] or "").endswith("/app")
            and row["line"]]
    answers = run(symbolizer, "-e", program, "-f=none", *(row["address"] for row in rows)).stdout
    assert len(rows) > 50
    for row, answer in zip(rows, answers.strip().split("\n\n"), strict=True):
        frames = answer.splitlines()
        file, line, _ = frames[0].rsplit(":", 2)
        assert (row["file"], row["line"], len(row["stack"])) == \
            (os.path.normpath(file), int(line), len(frames)), row


def test_damaged_debug_file_is_survived():
    program = inlined("app")
    sound = split_debug(program, "sound.debug").read_bytes()
    recording = profile(program)
    Path("found").mkdir()
    chance = random.Random(1)
    for attempt in range(25):
        damaged = bytearray(sound[:chance.randrange(len(sound))] if attempt < 5 else sound)
        for _ in range(attempt * 2):
            damaged[chance.randrange(len(damaged))] = chance.choice([0, 1, 0x7f, 0x80, 0xff])
        Path("found/app.debug").write_bytes(damaged)
        result = report(recording, "--search-binaries", "found", by="line,stack")
        assert sum(row["samples"] for row in result["rows"]) == result["samples"] > 0
