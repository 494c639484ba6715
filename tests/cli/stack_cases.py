"""What is known about the stacks of tests/programs/stacks.c."""
import sep

SOURCE = sep.PROGRAMS / "stacks.c"
CASES = ("edges poll_time cold deep mutual large huge aligned callback copies threads context "
         "signalled jit").split()
WITH_FRAMES = ["-fno-omit-frame-pointer", "-pthread"]

# The program's own call graph: each function's only possible callers.
CALLERS = {
    "leaf": "tiny split realigned", "tiny": "edges", "split": "cold", "complain": "split",
    "descend": "deep descend", "ping": "mutual pong", "pong": "ping",
    "with_frame": "large very_deep very_deep_thread",
    "realigned": "aligned", "copy_twice": "copies", "copy_inlined": "copy_twice",
    "victim": "signalled", "outer": "jit", "middle": "outer", "inner": "middle",
    "helper": "middle", "signalled": "main alternate", "bystander": "",
    "spin": "descend pong with_frame huge compare worker coroutine handler untouched",
    **{case: "main" for case in CASES if case != "signalled"},
}


def rows_through(profile, function, least=20):
    rows = [row for row in profile["rows"] if function in row["stack"]]
    assert sum(row["samples"] for row in rows) >= least, function
    return rows


def assert_none_wrong(profile):
    for row in profile["rows"]:
        stack = row["stack"]
        assert stack[0] not in CALLERS, stack
        for caller, callee in zip(stack, stack[1:]):
            if callee in CALLERS:
                assert caller in [*CALLERS[callee].split(), "[cut]", "[missing frames]"], stack


def share_reaching(profile, function, root="main", least=20):
    rows = rows_through(profile, function, least)
    return (sum(row["samples"] for row in rows if root in row["stack"])
            / sum(row["samples"] for row in rows))
