"""sepctl heap sees every allocation function once, wherever the allocator is."""
import shutil
from pathlib import Path

import pytest

from heap import figures, heap, notes, rows
from sep import PROGRAMS, build, report, run

PRIMES = {"malloc": 101, "calloc": 103, "realloc": 107, "reallocarray": 109, "aligned_alloc": 113,
          "posix_memalign": 127, "memalign": 131, "valloc": 137, "aligned_new": 139, "new": 149,
          "new_array": 151, "nothrow_new": 157}
STATIC_JEMALLOC = "-l:libjemalloc_pic.a", "-lm", "-Wl,-S"
LINKS = {"glibc": [], "shared jemalloc": ["-ljemalloc"], "static jemalloc": STATIC_JEMALLOC,
         "static libstdc++": ["-static-libstdc++", "-no-pie"]}
EXTENDED = """
    #include <jemalloc/jemalloc.h>
    #include "heap/keep.h"
    SITE void *first(void) { return KEEP(mallocx(1009, 0)); }
    SITE void *second(void *block) { return KEEP(rallocx(block, 2003, 0)); }
    int main(void) { sdallocx(second(first()), 2003, 0); first(); }"""


@pytest.fixture(scope="module")
def family_object(tmp_path_factory):
    return build(tmp_path_factory.mktemp("family") / "family.o", "-c", PROGRAMS / "heap/family.cpp",
                 compiler="g++")


@pytest.mark.parametrize("link", LINKS)
def test_every_allocator_is_counted_once_and_exactly(family_object, link):
    build("family", family_object, *LINKS[link], compiler="g++")
    result = heap("./family", status=3)
    assert (result.stdout, result.stderr) == ("as expected\n", "")
    found = rows()
    for name, size in PRIMES.items():
        assert figures(found[f"by_{name}"], "samples", "bytes", "leaked_bytes") == (
            1, size, size * (name == "valloc")), name
    # A failed request is nothing, and a failed realloc leaves its block alive.
    assert figures(found["fails_to_allocate"], "samples", "leaked_bytes") == (1, 163)
    # libstdc++'s constructor takes its pool for exceptions before any of the program runs.
    assert report()["leaked_bytes"] > 70000 and report()["cut_stacks"] == 0
    assert ("patched" in notes()) == ("static" in link)


@pytest.mark.statistical
def test_a_static_jemalloc_with_threads_children_and_sampling():
    program = build("scenes", PROGRAMS / "heap/scenes.c", *STATIC_JEMALLOC).resolve()
    heap("sh", "-c", f"{program} threads; {program} family {program} shape")
    found = rows()
    assert figures(found["trade"], "samples", "bytes", "leaked_bytes") == (400000, 80_000_000, 0)
    assert figures(found["lost"], "samples", "leaked_bytes") == (3, 1_001_001)
    assert figures(found["brief"], "samples", "temporary_calls") == (1010, 1010)
    heap("--sample", "4k", program, "rhythm")
    assert figures(rows()["brief"], "bytes", "temporary_calls", "leaked_bytes") == pytest.approx(
        (96e6, 4e6, 0), rel=0.04)


@pytest.mark.parametrize("link", ["shared jemalloc", "static jemalloc"])
def test_jemallocs_own_interface(link):
    heap(build("extended", *LINKS[link], source=EXTENDED).resolve())
    found = rows()
    assert figures(found["first"], "samples", "bytes", "leaked_bytes") == (2, 2018, 1009)
    assert figures(found["second"], "samples", "bytes", "leaked_bytes") == (1, 2003, 0)


@pytest.mark.skipif(not shutil.which("rustc"), reason="needs rustc")
def test_rusts_global_allocator():
    run("rustc", "-O", PROGRAMS / "heap/global.rs", "-C", "link-arg=-l:libjemalloc_pic.a", "-C",
        "link-arg=-lm", "-C", "link-arg=-lc", "-C", "link-arg=-Wl,-S")
    assert heap("./global").stdout == "true\n"
    large = [figures(row, "bytes", "leaked_bytes") for row in report(by="size")["rows"]
             if row["bytes"] > 100000]
    assert sorted(large) == [(100003, 0), (200003, 0), (300007, 300007)]


@pytest.mark.parametrize("options", [
    pytest.param([], id="exact"),
    pytest.param(["--sample", "1k"], id="sampled", marks=pytest.mark.statistical)])
def test_a_pool_behind_operator_new(options):
    program = build("pool", PROGRAMS / "heap/pool.cpp", compiler="g++").resolve()
    assert heap(*options, program).stdout == "1700000 100000\n"
    found = rows()
    assert figures(found["brief"], "bytes", "leaked_bytes") == pytest.approx(
        (4_800_000, 0), rel=0.08 if options else 0)
    assert options or figures(found["lost"], "samples", "leaked_bytes") == (1, 112)


@pytest.mark.parametrize("inlined", ["", "NEW", "DELETE"])
def test_a_header_on_mallocs_blocks_is_no_leak(inlined):
    manners = [f"-D{name}=__attribute__(({'always_inline' if name == inlined else 'noipa'},used))"
               + " inline" * (name == inlined) for name in ("NEW", "DELETE")]
    program = build("own", "-w", *manners, compiler="g++", source="""
        #include <cstdlib>
        #include "heap/keep.h"
        NEW void *operator new(size_t size) { return (char *)KEEP(malloc(size + 16)) + 16; }
        DELETE void operator delete(void *block) noexcept { free((char *)block - 16); }
        int main() { for (int i = 0; i < 9; i++) operator delete(KEEP(operator new(100))); }""")
    heap(f"./{program}")
    assert report()["temporary_calls"] == 9
    assert figures(rows(by="size")["64-127"], "samples", "bytes", "leaked_bytes") == (
        9, 9 * (116 if inlined == "NEW" else 100), 0)


BEGINNINGS = """
    #include "heap/keep.h"
    void *je_malloc(long), *je_calloc(long, long), *je_valloc(long);
    void je_free(void *), je_dallocx(void *, int);
    int main(void) {
        je_free(KEEP(je_malloc(3))), je_free(0), je_dallocx(KEEP(je_calloc(5, 7)), 0);
        return !je_valloc(200);
    }"""


def test_first_instructions_are_moved_whatever_they_are():
    heap(build("odd", PROGRAMS / "heap/beginnings.S", source=BEGINNINGS).resolve())
    assert figures(rows()["main"], "samples", "bytes", "leaked_bytes") == (3, 238, 200)


def test_an_allocator_that_cannot_be_patched_is_refused():
    looping = build("looping", "-DLOOP", PROGRAMS / "heap/beginnings.S", source=BEGINNINGS)
    error = heap(looping.resolve(), status=1).stderr
    assert "je_dallocx" in error and "loop" in error and "-fpatchable-function-entry" in error
    assert not list(Path().glob("*.sep"))
    assert "Allocations are missing: looping has" in heap("env", "./looping").stderr


def test_a_stripped_allocator_needs_its_debug_file():
    build("hidden", *STATIC_JEMALLOC, "-Wl,--exclude-libs,ALL", source=EXTENDED)
    run("objcopy", "--only-keep-debug", "hidden", "hidden.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=hidden.debug", "hidden")
    heap("./hidden")
    assert rows()["second"]["bytes"] == 2003
    Path("hidden.debug").unlink()
    assert "has jemalloc linked in, and no symbols" in heap("./hidden", status=1).stderr
