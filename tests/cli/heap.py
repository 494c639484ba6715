"""What the tests of heap profiling share."""
from sep import report, sepctl


def heap(*command, **options):
    return sepctl("heap", "-q", *command, **options)


def rows(*arguments, by="function"):
    """The rows of a report, by the value of its keys."""
    def key(row):
        values = tuple(row[name] for name in by.split(","))
        return values if len(values) > 1 else values[0]
    return {key(row): row for row in report(*arguments, by=by)["rows"]}


def figures(row, *names):
    return tuple(row[name] for name in names)


def notes(*arguments):
    return " ".join(note["text"] for note in report(*arguments)["notes"])
