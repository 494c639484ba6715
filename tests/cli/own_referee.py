"""
Says where --charge-to own must put samples, without sepctl's names or rules: llvm-symbolizer gives
the frames at each address, and the user's code is whatever lies in the project's directory,
but for its vendor/.
"""
import json
import os
import re
from collections import Counter

import sep

FRAME = re.compile(r"^\s+([0-9a-f]+) .*\((.*)\)$", re.M)


def is_in(project, path):
    return path.startswith(f"{project}/") and not path.startswith(f"{project}/vendor/")


def stacks_in(program, recording):
    """The addresses in `program` of each sample, innermost first; a caller's is within its call."""
    script = sep.sepctl("export", recording, "--raw", "--format", "perf-script", "-o", "-").stdout
    for sample in script.split("\n\n"):
        frames = [(int(address, 16), module) for address, module in FRAME.findall(sample)
                  if module != "inlined"]
        yield [address - (depth > 0) for depth, (address, module) in enumerate(frames)
               if module == str(program)]


def own_lines(program, project, stacks):
    """How many of the stacks have each of the project's lines as their innermost."""
    addresses = sorted({address for stack in stacks for address in stack})
    answers = sep.run("llvm-symbolizer", "--output-style=JSON", f"--obj={program}",
                      input="".join(f"{address:#x}\n" for address in addresses)).stdout
    lines = {address: [(os.path.normpath(frame["FileName"]), frame["Line"])
                       for frame in json.loads(answer)["Symbol"]]
             for address, answer in zip(addresses, answers.splitlines(), strict=True)}
    nearest = (next((line for address in stack for line in lines[address]
                     if is_in(project, line[0])), None) for stack in stacks)
    return Counter(line for line in nearest if line)


def score(expected, project, recording):
    """Percent of the expected samples that are charged to any own line, and to the very line."""
    charged = Counter()
    for row in sep.report(recording, "--raw", "--charge-to", "own", by="line")["rows"]:
        path = os.path.normpath(row["file"] or "")
        if is_in(project, path):
            charged[path, row["line"] or 0] += row["samples"]
    return (100 * charged.total() / expected.total(),
            100 * (charged & expected).total() / expected.total())
