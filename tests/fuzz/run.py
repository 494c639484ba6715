"""run.py FUZZER SECONDS [TARGET...]: fuzzes each parser, beginning with files from real tools."""
import os
import struct
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))
import sep  # noqa: E402

DOTNET = sep.RUNTIMES / "dotnet10/lib/dotnet"
LONGEST = 1 << 16


def unsealed(stored):
    """A recording as the harness takes it."""
    for at, kind, rows, size in sep.chunks(stored):
        plain = subprocess.run(["zstd", "-dc"], input=stored[at + 24:at + 24 + size],
                               capture_output=True, check=True).stdout
        yield struct.pack("<HHH", kind, rows, len(plain)) + plain


def native_seeds(work):
    program = sep.build(work / "phases", sep.PROGRAMS / "phases.c", "-fno-omit-frame-pointer")
    recording = sep.record(work / "run.sep", program, 0.01, options=["-g", "-e", "cpu-clock:u"],
                           frequency=300)
    yield "recording", b"".join(unsealed(recording.read_bytes()))
    for options in (["-g"], ["-z", "-I", "-d"], ["--call-graph", "dwarf,256", "-e", "faults"]):
        for output in ("-", work / "perf.data"):
            piped = subprocess.run(["perf", "record", "-qN", "--no-bpf-event", "-e", "cpu-clock:u",
                                    "-F", "300", *options, "-o", output, program, "0.005"],
                                   capture_output=True, check=True).stdout
            yield "perf_data", piped or output.read_bytes()
    toy = sep.build(work / "toy", sep.PROGRAMS / "jit/toy.c")
    sep.run(toy, *"dump lines load a 0 0 frameless b 64 32 frameless c 128 16 move 64 256".split(),
            cwd=work)
    for dump in work.glob("jit-*.dump"):
        yield "jitdump", dump.read_bytes()
        dump.unlink()
    yield "events", b'cycles:u:sa=1000, r00c0:kpp,"INST_RETIRED.ANY:SA=2000003",cpu/event=0x3c/'


def elf_seeds(work):
    source = """int puts(const char *);
        namespace { struct A { void f(int n) { while (n--) puts("x"); } }; }
        int g(int n) { if (n == 9) __builtin_abort(); [=] { A().f(n); }(); return n; }"""
    for compiler in ("g++", "clang++"):
        for flags in (["-gdwarf-4"], ["-gdwarf-5"], ["-gz"], ["-gsplit-dwarf", "-gdwarf-4"],
                      ["-gsplit-dwarf", "-gdwarf-5"]):
            unit = sep.build(work / "unit.o", "-c", "-fPIC", *flags, source=source,
                             compiler=compiler)
            seed = sep.build(work / "unit.so", unit, "-shared", "-nostdlib", "-fuse-ld=lld")
            package = b""
            if "-gsplit-dwarf" in flags:
                sep.run("llvm-dwp", "-o", work / "unit.dwp", work / "unit.dwo")
                package = b"PACKAGE:" + (work / "unit.dwp").read_bytes()
            yield "elf", seed.read_bytes() + package
        yield "elf", unit.read_bytes()


def dotnet_seeds(work):
    if not DOTNET.exists():
        print("without .NET (tests/runtimes/install), its parsers begin from nothing")
        return
    (work / "app.csproj").write_text(
        '<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><OutputType>Exe</OutputType>'
        "<TargetFramework>net10.0</TargetFramework></PropertyGroup></Project>")
    (work / "nuget.config").write_text(
        "<configuration><packageSources><clear/></packageSources></configuration>")
    (work / "app.cs").write_text("long sum = 0;\nfor (int i = 0; i < 9; i++)\n  sum += i;\n")
    environment = {**os.environ, "DOTNET_ROOT": DOTNET, "DOTNET_CLI_HOME": work,
                   "DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}
    sep.run(DOTNET / "dotnet", "build", "--disable-build-servers", "-o", "out", cwd=work,
            env=environment)
    sep.run(DOTNET / "dotnet", work / "out/app.dll", env={
        **environment, "DOTNET_PerfMapEnabled": "1", "DOTNET_PerfMapJitDumpPath": work,
        "DOTNET_PerfMapStubGranularity": "2", "DOTNET_EnableEventPipe": "1",
        "DOTNET_EventPipeOutputPath": work / "app.nettrace",
        "DOTNET_EventPipeConfig": "Microsoft-Windows-DotNETRuntime:0x20018:5"})
    for target, pattern in (("pdb", "out/app.pdb"), ("nettrace", "app.nettrace"),
                            ("jitdump", "jit-*.dump"), ("perf_map", "perf-*.map")):
        yield target, next(work.glob(pattern)).read_bytes()
    yield "assembly", next(DOTNET.glob("shared/Microsoft.NETCore.App/*/System.IO.FileSystem."
                                       "DriveInfo.dll")).read_bytes()
    yield "assembly", next(DOTNET.glob("sdk/*/datacollector.dll")).read_bytes()  # it embeds a PDB


def fuzz(fuzzer, target, seconds):
    corpus = fuzzer.parent / "corpus" / target
    outcome = subprocess.run(
        [fuzzer, corpus, f"-max_total_time={seconds}", "-timeout=20", "-malloc_limit_mb=512",
         "-close_fd_mask=2", f"-artifact_prefix={fuzzer.parent}/{target}-"],
        capture_output=True, text=True, errors="replace",
        env={**os.environ, "FUZZ_TARGET": target, "G_SLICE": "always-malloc"})
    print(f"{target}: {outcome.stderr[-6000:] if outcome.returncode else ''}"
          f"{outcome.stderr.splitlines()[-1]}", flush=True)
    return outcome.returncode


def main(fuzzer, seconds, *targets):
    fuzzer = Path(fuzzer).resolve()
    corpus = fuzzer.parent / "corpus"
    if not corpus.exists():
        with tempfile.TemporaryDirectory() as work:
            seeds = [*native_seeds(Path(work)), *elf_seeds(Path(work)), *dotnet_seeds(Path(work))]
        for target in ("recording", "perf_data", "elf", "jitdump", "perf_map", "nettrace", "pdb",
                       "assembly", "events"):
            (corpus / target).mkdir(parents=True)
        for number, (target, seed) in enumerate(seeds):
            (corpus / target / f"seed-{number}").write_bytes(
                seed if target == "assembly" else seed[:LONGEST])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return any(list(pool.map(lambda target: fuzz(fuzzer, target, seconds),
                                 targets or os.listdir(corpus))))


sys.exit(main(*sys.argv[1:]))
