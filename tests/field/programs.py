"""Real programs from Debian and conda-forge, each with a job of well under a second or two."""
import shlex
from dataclasses import dataclass

from sep import PROGRAMS, ROOT, RUNTIMES


@dataclass(frozen=True)
class Program:
    """
    `command` is split into words, and runs among the files of inputs/, words.txt, and what the
    shell line `setup` made. $PORT is a free port. The files that match `varying` differ between
    plain runs too. `quick` ones run in CI.
    """
    name: str
    command: str
    setup: str = ""
    varying: tuple[str, ...] = ()
    status: int = 0
    quick: bool = False
    sleeps_often: bool = False

    @property
    def words(self):
        return shlex.split(self.command)


C_SOURCE = f"-I{PROGRAMS} {PROGRAMS}/stacks.c"
DOTNET = f"{RUNTIMES}/dotnet10/lib/dotnet/dotnet"
CSC = (f"{DOTNET} csc.dll -nologo -optimize -deterministic -debug:portable -out:Words.dll "
       "@references Words.cs")
FIND_CSC = (f"ln -s {RUNTIMES}/dotnet10/lib/dotnet/sdk/*/Roslyn/bincore/csc.dll; "
            f"ls {RUNTIMES}/dotnet10/lib/dotnet/packs/Microsoft.NETCore.App.Ref/*/ref/*/"
            "System.{Runtime,Console,Collections,Linq}.dll | sed s/^/-r:/ > references")
CHROMIUM = ("chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run "
            "--disable-background-networking --disable-component-update --disable-sync "
            "--user-data-dir=profile --dump-dom page.html")

COMPILERS = [
    Program("gcc", f"gcc -O2 -g -c {C_SOURCE}", quick=True),
    Program("g++", "g++ -O1 -c words.cc"),
    Program("clang", f"clang -O2 -g -c {C_SOURCE}"),
    Program("gfortran", "gfortran -O3 -o heat heat.f90"),
    Program("rustc", f"rustc -O --emit=obj {PROGRAMS}/words.rs", quick=True),
    Program("rustc-rustup", f"rustup run stable rustc -O -g --emit=obj {PROGRAMS}/words.rs"),
    Program("go", "go build -o words words.go", setup="go build -o /dev/null words.go",
            varying=("home/.cache/go-build/*",)),
    Program("javac", "javac Words.java"),
    Program("csc", CSC, setup=FIND_CSC),
    Program("fpc", "sh -c 'for i in 1 2 3 4 5; do fpc -B -O2 -v0 -l- sieve.pas; done'"),
    Program("ocamlopt", "ocamlopt -O3 -o words words.ml"),
    Program("lld", "sh -c 'ld.lld -r --whole-archive $(g++ -print-file-name=libstdc++.a) "
                   "$(gcc -print-file-name=libc.a) -o all.o'"),
]

INTERPRETERS = [
    Program("python", "/usr/bin/python3 words.py", quick=True),
    Program("python-conda", f"{RUNTIMES}/python/bin/python3 words.py"),
    Program("numpy", "/usr/bin/python3 -c 'import numpy as n; "
                     "print(n.sort(n.random.default_rng(1).random(2_000_000)).sum())'"),
    Program("pypy", "pypy3 words.py"),
    Program("node", "node words.js", quick=True),
    Program("node-conda", f"{RUNTIMES}/node/bin/node words.js"),
    Program("java", "java Words", setup="javac Words.java", quick=True),
    Program("dotnet", f"{DOTNET} Words.dll", setup=f"{FIND_CSC}; {CSC}", quick=True),
    Program("perl", r"""perl -lane '$n{$_}++ for @F; END { print scalar keys %n }' words.txt"""),
    Program("ruby", """ruby -e 'p File.read("words.txt").split.tally.max_by { [_2, _1] }'"""),
    Program("php", "php -d opcache.enable_cli=1 -d opcache.jit_buffer_size=32M words.php"),
    Program("lua", "lua5.4 words.lua"),
    Program("luajit", "luajit words.lua"),
    Program("tcl", "tclsh words.tcl"),
    Program("guile", "guile -c '(display (length (sort (iota 300000) >)))'"),
    Program("erlang", "erl -noshell -eval 'io:write(lists:sum(lists:sort([X * 7919 rem 10007 "
                      "|| X <- lists:seq(1, 500000)]))), halt(3).'", status=3),
    Program("gawk", "gawk '{ for (i = 1; i <= NF; i++) n[$i]++ } END { print length(n) }' "
                    "words.txt words.txt"),
    Program("bash", "bash -c 'for i in {1..300}; do expr $i + 1; done | tail -1; kill -TERM $$'",
            status=-15, quick=True),
]

SERVERS = [
    Program("sqlite", "sqlite3 words.db '.read words.sql'"),
    Program("postgres", "./postgres.sh", setup="./postgres.sh init", varying=("work/data/*",)),
    Program("redis", "./redis.sh", quick=True, sleeps_often=True),
    Program("nginx", "./nginx.sh"),
    Program("memcached", "./memcached.sh"),
]

BUILD_TOOLS = [
    Program("make", "make -s -j2 -f copies.mk"),
    Program("cmake", "sh -c 'cmake -G Ninja -B out && ninja -C out'",
            varying=("work/out/.ninja_*", "work/out/CMakeFiles/CMake*.log")),
    Program("maven", "mvn -q -o validate"),
    Program("npm", "npm pack --silent --offline", varying=("home/.npm/*",)),
    Program("git", "sh -c 'git init -q -b main && git add . && git write-tree'",
            setup=f"cp -r {ROOT}/kmod/pmu/*.c .", varying=("work/.git/index",)),
]

OTHERS = [
    Program("chromium", f"sh -c '{CHROMIUM} 2> /dev/null'",
            varying=("work/profile/*", "home/*")),
    Program("ffmpeg", "ffmpeg -v error -f lavfi -i testsrc=duration=1 -c:v libx264 -threads 2 "
                      "-bitexact out.mp4"),
    Program("imagemagick", "convert -size 600x600 pattern:hexagons -blur 0x4 out.ppm"),
    Program("ghostscript", "gs -q -sDEVICE=pgmraw -r300 -o out.pgm circles.ps"),
    Program("graphviz", "sh -c 'gvgen -h7 | dot -Tsvg -o cube.svg'"),
    Program("gdb", "gdb -nx -batch -ex 'info line malloc' /lib/x86_64-linux-gnu/libc.so.6"),
    Program("valgrind", "valgrind -q --tool=none md5sum words.txt"),
    Program("xz", "xz -k -1 -T2 --block-size=1M words.txt"),
    Program("pigz", "pigz -k -n words.txt"),
    Program("sort", "sort --parallel=2 -o sorted.txt words.txt words.txt words.txt words.txt"),
    Program("jq", """jq -Rn '[inputs | split(" ")[0]] | group_by(.) | length' words.txt"""),
    Program("openssl", "openssl kdf -keylen 16 -kdfopt digest:SHA512 -kdfopt pass:a -kdfopt salt:b "
                       "-kdfopt iter:500000 PBKDF2"),
]

ALL = COMPILERS + INTERPRETERS + SERVERS + BUILD_TOOLS + OTHERS
