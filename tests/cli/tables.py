"""Reads the tables of text reports."""
import os
import re
import unicodedata

from sep import sepctl

FIGURES = re.compile(r"^(?: *(?:[\d.,]+(?:%| [mun]?s| [kMG])?|-)(?=  ))+")
HEADING = re.compile(r" *(share|Total|total|from)  ")


def width_of(line):
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in line
               if not unicodedata.combining(each))


def shown(columns, *arguments, **options):
    """A command's lines, none of which may be too wide."""
    lines = sepctl(*arguments, env={**os.environ, "COLUMNS": str(columns)},
                   **options).stdout.splitlines()
    assert not [line for line in lines if columns and width_of(line) > columns], arguments
    return lines


def lines_above_table(lines):
    return next(n for n, line in enumerate(lines) if HEADING.match(line))


def rows_of(lines):
    """What follows each row's figures, with the lines on which it goes on."""
    rows = []
    for line in lines[lines_above_table(lines) + 1:]:
        if re.match(r" *[\d.]+%  ", line):
            rows.append(FIGURES.sub("", line).strip())
        elif line.startswith(" "):
            rows[-1] += "\n" + line.strip()
        else:
            assert re.match(r"$|[\d,]+ more |Rows under|\S+ is \S+ in ", line), line
            break
    return rows
