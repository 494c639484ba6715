"""One small suite for each real harness. Each builder returns the command line that runs it."""
import os
import shutil
import sys
from pathlib import Path

import sep

SOURCES = sep.PROGRAMS / "harness"


def google(directory: Path, seconds: float, *flags: str) -> str:
    program = sep.build(directory / "google", SOURCES / "google.cpp", *flags, "-lbenchmark",
                        compiler="g++")
    return f"{program} --benchmark_min_time={seconds}"


def go(directory: Path, seconds: float) -> str:
    """Stripped, as `go test` leaves what it runs."""
    sep.run("go", "test", "-c", "-ldflags=-s -w", "-o", directory / "go", SOURCES / "suite_test.go",
            env={**os.environ, "GOCACHE": str(directory.parent / "go-cache")})
    return f"{directory}/go -test.bench . -test.benchtime {seconds}s"


def pytest_benchmark(directory: Path, seconds: float) -> str:
    library = sep.build(directory / "work.so", "-shared", "-fPIC", "-I", SOURCES,
                        source='#include "work.h"\nWORK(changed) WORK(steady) WORK(untimed_work)')
    shutil.copy(SOURCES / "suite.py", directory)
    return (f"env WORK_LIBRARY={library} {sys.executable} -m pytest -p no:cacheprovider "
            f"{directory}/suite.py --benchmark-max-time={seconds}")


def criterion(directory: Path, seconds: float) -> str:
    """From Debian's librust-criterion-dev. The build takes minutes."""
    shutil.copytree(SOURCES / "criterion", directory, dirs_exist_ok=True)
    cargo = ("cargo bench --offline --config 'source.crates-io.replace-with=\"debian\"' "
             "--config 'source.debian.directory=\"/usr/share/cargo/registry\"' "
             f"--manifest-path {directory}/Cargo.toml")
    sep.run("sh", "-c", f"{cargo} --no-run", timeout=900)
    return (f"{cargo} --bench suite -- --noplot --nresamples 1000 --sample-size 10 "
            f"--warm-up-time 1 --measurement-time {max(1, round(seconds))}")


def jmh(directory: Path, seconds: float) -> str:
    """SEP_JMH is a class path with JMH, its annotation processor and what they need."""
    path = f"{os.environ['SEP_JMH']}:{directory}"
    sep.run("javac", "-cp", path, "-d", directory, SOURCES / "Suite.java")
    time = f"{round(1000 * seconds)}ms"
    return f"java -cp {path} org.openjdk.jmh.Main -f 1 -wi 2 -w {time} -i 2 -r {time}"
