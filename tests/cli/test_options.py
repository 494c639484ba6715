"""The forms that options take, and the mistakes in them."""
import os
import re

import pytest

from sep import sepctl


def commands():
    return re.findall(r"^  (\w+)  ", sepctl("--help").stdout, re.MULTILINE)


def test_every_letter_takes_an_attached_value():
    for command in commands():
        for letter in re.findall(r"^  (-\w), --[\w-]+=", sepctl(command, "--help").stdout, re.M):
            # The value may be refused, but it must not be taken for options, nor -h for it.
            result = sepctl(command, f"{letter}1", "-h", status=None)
            assert "Usage:" in result.stdout, (command, letter, result.stderr)


def test_letters_join_and_the_programs_words_stay_its_own(tmp_path):
    words = ["-F99", "--", "-qa", "--help", ""]
    result = sepctl("record", "-qgF99", f"-o{tmp_path}/a.sep", "printf", "[%s]", *words)
    assert result.stdout == "".join(f"[{word}]" for word in words)
    assert (tmp_path / "a.sep").exists()


def test_options_may_follow_arguments():
    environment = {**os.environ, "POSIXLY_CORRECT": "1"}
    assert "Usage:" in sepctl("report", "a.sep", "-h", env=environment).stdout
    assert "-h" in sepctl("report", "--", "-h", status=1).stderr


@pytest.mark.parametrize("words, message", [
    ("-Z", "Unknown option -Z"),
    ("-qZa", "Unknown option -qZa"),
    ("--freque 5", "Unknown option --freque"),
    ("--no", "Unknown option --no"),
    ("-F", "Missing argument for -F"),
    ("--frequency", "Missing argument for --frequency"),
    ("--force=no", "--force takes no value"),
])
def test_mistakes(words, message):
    assert sepctl("record", *words.split(), status=2).stderr == \
        f"sepctl: {message}\n        See 'sepctl record --help'.\n"
