"""Debian's own programs, recorded in the lab and kept on disk beside the true addresses."""
import json
import shlex
import shutil
import sys
from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import measure
import sep

sys.path.append(str(sep.ROOT / "tests/lab"))
from seplab import Guest  # noqa: E402
from seplab.pmu import Settings, counter_name  # noqa: E402

WORK = measure.WORK / "skid-emulated"
FILES = WORK / "files"

# Each runs 20 to 250 million instructions, the same ones every time.
DEVELOPMENT = {
    "xz": "xz -6 -T1 -c small.txt",
    "gzip": "gzip -6 -c large.txt",
    "sqlite": "sqlite3 :memory: 'create table t(a, b); with recursive n(i) as (select 1 union all "
              "select i + 1 from n where i < 3000) insert into t select i * 7919 % 10007, "
              "hex(i * i) from n; create index x on t(b); select count(*), max(u.b) from t "
              "join t u on u.b = t.b group by t.a % 97 order by 2'",
    "perl": r"""perl -ne '$n{lc $_}++ for /\w+/g; s/\s+/ /g;"""
            r""" END { print for sort { $n{$a} <=> $n{$b} || $a cmp $b } keys %n }' medium.txt""",
    "cc1": "cc1 -quiet -O2 -fpreprocessed code.i -o -",
    "bzip2": "bzip2 -c medium.txt",
    "zstd": "zstd -9 --single-thread --no-asyncio -c medium.txt",
    "python": "python3.11 -S -c 'text = open(\"small.txt\").read(); counts = {}\n"
              "for line in text.splitlines():\n for word in line.split():\n"
              "  counts[word] = counts.get(word, 0) + len(word.strip())\n"
              "compile(open(\"lib/python3.11/encodings/idna.py\").read(), \"\", \"exec\"); "
              "print(sorted(counts.items()))'",
    "mawk": "mawk '{ for (i = 1; i <= NF; i++) n[tolower($i)] += i; gsub(/[aeiou]+/, \"-\") } "
            "END { for (w in n) printf \"%s %d\\n\", w, n[w] }' medium.txt",
    "sed": r"sed -E 's/([a-z]+)_([a-z]+)/\2_\1/g' medium.txt",
    "sort": "sort --parallel=1 -f -k2 large.txt",
    "objdump": "objdump -d --stop-address=0x6000 gzip",
    "bash": "bash -c 'declare -A n; while read -ra words; do for w in \"${words[@]}\"; do "
            "n[x${w//[^a-z]}]+=.; done; ((++i < 250)) || break; done < small.txt'",
}
# These judge a method that is settled. Whoever tunes on them must replace them.
HELD_OUT = {
    "as": "as -o /var/tmp/code.o code.s",
    "bc": "bc -lq pi.bc",
    "brotli": "brotli -q 7 -c large.txt",
    "diff": "diff small.txt reversed.txt",
    "jq": "jq -Rs '.[:15000] | split(\" \") | group_by(.) | map(length)' small.txt",
    "lua": "lua5.4 -e 'n, keys = {}, {} for line in io.lines(\"large.txt\") do "
           "for word in line:gmatch(\"%w+\") do n[word] = (n[word] or 0) + 1 end end "
           "for word in pairs(n) do keys[#keys + 1] = word end table.sort(keys)'",
    "readelf": "readelf -W --debug-dump=frames-interp libz.so.1 libzstd.so.1 ld-linux-x86-64.so.2",
    "xmllint": "xmllint --format --xpath '//w[contains(., \"e\")]' words.xml",
}

# The driver throttles a period of under 1,000 branches. At these periods, about one interrupt
# in a hundred serves two events, and so comes early for the second. Runs this short
# seldom miss the last cache, so L2 stands for it, as it does on AMD.
PERIODS = {"cycles": 7001, "branches": 1009, "branch-misses": 53, "l2-misses": 29}
EVENT_OF_SELECT = {0x3c: "cycles", 0xc4: "branches", 0xc5: "branch-misses", 0xd1: "l2-misses",
                   0x76: "cycles", 0xc2: "branches", 0xc3: "branch-misses", 0x64: "l2-misses"}


@dataclass(frozen=True)
class Setting:
    delay: dict[str, Any]  # as Pmu.configure takes it
    options: list[str] = field(default_factory=lambda: ["--no-precise"])
    cpu: str = "intel-v5"


SETTINGS = {
    "skid-6": Setting({"skid": 6}),
    "skid-20": Setting({"skid": 20}),
    "cycles-20": Setting({"delay": 20}),
    "records-20": Setting({"skid": 20}, []),
    "records-cycles-60": Setting({"delay": 60, "skid": 3, "freeze": 50}, []),
    "zen-records-60": Setting({"skid": 60, "freeze": 50, "fuses": True}, [], "amd-v2"),
    "zen-records-cycles-20": Setting({"delay": 20, "fuses": True}, [], "amd-v2"),
}

# The collector keeps off the CPU that is sampled, where it would be slow. The program waits for
# RUN to open its pipe, and closes that by ending.
START = """
rm -f /var/tmp/{{ready,running}}; mkfifo /var/tmp/{{ready,running}}
XDG_CACHE_HOME={cache} taskset 1 sepctl record -q --force -o /var/tmp/run.sep -C 1 \
    --buffer-size 32M -e {events} {options} -- \
    sh -c ': > /var/tmp/ready; exec 3> /var/tmp/running; exec "$@"' - \
    env -i PERL_HASH_SEED=1 PYTHONHASHSEED=1 PYTHONHOME=$PWD /usr/bin/taskset 2 \
    ./ld-linux-x86-64.so.2 --library-path . ./{command} > /dev/null 2> /var/tmp/said &
echo $!
timeout 400 cat /var/tmp/ready || ! cat /var/tmp/said
"""
RUN = "cat /var/tmp/running"
# Finding names in the guest would take longer than the run, so that is interrupted.
STOP = """
while sleep 0.3 && grep -qs '^State:.[^Z]' /proc/{pid}/status; do kill {pid}; done
cp /var/tmp/run.sep {recording}
"""


def gather_files() -> None:
    """The programs with their libraries, so that guest and host see the same; and the inputs."""
    FILES.mkdir(parents=True, exist_ok=True)
    for name in {command.split()[0] for command in (DEVELOPMENT | HELD_OUT).values()}:
        if not (FILES / name).exists():
            path = shutil.which(name, path="/usr/bin") \
                or sep.run("gcc", f"-print-prog-name={name}").stdout.strip()
            for needed in [*sep.run("ldd", path).stdout.split(), path]:
                if needed.startswith("/") and not (FILES / Path(needed).name).exists():
                    shutil.copy(needed, FILES)
    if (FILES / "code.i").exists():
        return
    library = Path("/usr/lib/python3.11")
    shutil.copytree(library / "encodings", FILES / "lib/python3.11/encodings", dirs_exist_ok=True)
    largest_first = sorted(library.glob("[_a-d]*e*.py"), key=lambda path: -path.stat().st_size)
    text = b"".join(map(Path.read_bytes, largest_first)).decode("ascii", "ignore")
    for name, size in ("small", 55_000), ("medium", 140_000), ("large", 450_000):
        (FILES / f"{name}.txt").write_text(text[:size])
    lines = text[:140_000].splitlines(keepends=True)
    (FILES / "reversed.txt").write_text("".join(lines[1400::-1]))
    (FILES / "pi.bc").write_text("scale = 300\n4 * a(1)\nquit\n")
    (FILES / "words.xml").write_text("<t>" + "".join(
        "<l>" + "".join(f"<w>{escape(word)}</w>" for word in line.split()) + "</l>"
        for line in lines) + "</t>")
    sep.run("gcc", "-O2", "-g3", "-S", "-o", FILES / "code.s", sep.PROGRAMS / "skid/kernels.c")
    sep.run("gcc", "-E", "-P", sep.PROGRAMS / "skid/shapes/tree_descent.c", "-o", FILES / "code.i")


def recording(setting: str, program: str) -> Path:
    return WORK / setting / f"{program}.sep"


def truth(setting: str, program: str) -> Path:
    """For each event: rows of the true address, where the interrupt came, and how many times."""
    return WORK / setting / f"{program}.json"


def cache(setting: str) -> Path:
    """What the guest has learnt of its skid is here, and the host's `sepctl` finds it too."""
    return WORK / setting / "cache"


def capture_one(guest: Guest, setting: str, program: str) -> None:
    # With `detail` left on, the emulator keeps the code that it has translated.
    guest.pmu.configure(**vars(Settings(spread=25, stalls=True, detail=True))
                        | SETTINGS[setting].delay)
    guest.pmu.clear()
    pid = guest.run(START.format(
        cache=shlex.quote(str(cache(setting))), command=(DEVELOPMENT | HELD_OUT)[program],
        events=",".join(f"{event}:u:sa={period}" for event, period in PERIODS.items()),
        options=shlex.join(SETTINGS[setting].options)), cwd=FILES).stdout.strip()
    # Without `tally` the emulator would race through the driver's short spells of throttling.
    guest.pmu.configure(tally=True)
    guest.run(RUN, timeout=1800)
    guest.pmu.configure(tally=False)
    guest.run(STOP.format(pid=pid, recording=shlex.quote(str(recording(setting, program)))))
    events = {counter_name(33): "cycles"} | {
        used.counter: EVENT_OF_SELECT.get(used.select & 0xff) for used in guest.pmu.programmed()
        if used.counter.startswith("general")}
    pairs = Counter((events.get(overflow.counter), overflow.ip, overflow.interrupted_ip)
                    for overflow in guest.pmu.overflows() if overflow.cpu == 1)
    truth(setting, program).write_text(json.dumps({
        event: [[ip, landed, count] for (own, ip, landed), count in pairs.items() if own == event]
        for event in PERIODS}))


def capture(settings: list[str], programs: list[str]) -> None:
    """Records what is not yet on disk. No `doctor` is run: the first recording measures skid."""
    missing = [(setting, program) for setting in settings for program in programs
               if not truth(setting, program).exists()]
    if not missing:
        return
    gather_files()
    for cpu, runs in groupby(missing, lambda run: SETTINGS[run[0]].cpu):
        with Guest(cpu, directory=WORK) as guest:
            guest.run("sysctl kernel.nmi_watchdog=0 kernel.kptr_restrict=2")
            for setting, program in runs:
                cache(setting).mkdir(parents=True, exist_ok=True)
                capture_one(guest, setting, program)
