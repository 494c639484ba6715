"""
Every event of the shipped tables and of libpfm4, programmed by the driver and by stock perf. perf
is given the name where its own tables have it, and otherwise our code.
"""
import json
import re

import pytest

from driver_lab import WATCHDOG

BATCH = 125
CONTROL_BITS = 0x530000
FIXED_TWINS = {"fixed0": 0xc0, "fixed1": 0x3c, "fixed2": 0x300, "fixed3": 0x1a4}
# The second offcore code; and both threads' cycles, which a fixed counter may take.
SAME_AS = {0x01bb: 0x01b7, 0x012b: 0x012a, 0x20003c: 0x3c}
AMX_BUSY = 0x02b7  # takes no offcore register, though the log shows one for its event number

# Names that the two tables define differently. perf is given our code for these too.
EXPLAINED = {
    r"(ocr|offcore_response).*": "perf 6.1's tables keep only 32 bits of the extra register",
    r"uops_retired\.(total|stall)_cycles": "another mask or threshold picks the same cycles",
    r"arith\.i\w+_active": "perf 6.1's tables lack the threshold that Intel has since added",
    r"fp_ret_sse_avx_ops\.all": "perf 6.1 has Zen 3's wider mask for Zen 4",
}


def programmed(guest):
    """Whichever counter and offcore register were chosen."""
    found = set()
    for setting in guest.pmu.programmed():
        code = FIXED_TWINS.get(setting.counter, setting.select & ~CONTROL_BITS)
        found.add((hex(SAME_AS.get(code, code)), hex(0 if code == AMX_BUSY else setting.extra)))
    return found


def count_all(guest, command, names):
    """Counts until every event has had a counter. The driver would add cycles anyway."""
    events = ",".join(["cycles", *names])
    for seconds in (0.8, 2, 5, 15):
        guest.pmu.clear()
        said = guest.run(f"{command} -a -C 0 -e {events} sleep {seconds} 2>&1").stdout
        assert "not supported" not in said
        if "not counted" not in said:
            return programmed(guest)
    raise AssertionError(said)


def for_perf(event, known):
    name, (encoding,) = known.get(event["name"].replace(".", "_")), event["encodings"]
    if name and not any(re.fullmatch(pattern, name) for pattern in EXPLAINED):
        return name
    return f"cpu/config={encoding['code']},config1={encoding['extra']}/"


@pytest.mark.parametrize("cpu", ["intel-spr", *(
    pytest.param(cpu, marks=pytest.mark.slow)
    for cpu in ("intel-v3", "intel-v4", "intel-v5", "amd-6", "amd-v2"))])
def test_the_driver_programs_what_perf_programs(boot, cpu):
    guest = boot(cpu)
    rows = json.loads(guest.run("sepctl events --format json").stdout)["rows"]
    events = [event for event in rows if event["origin"] == "vendor's list"]
    shipped = [event["encodings"] for event in events]
    events += [event for event in rows
               if event["origin"] == "libpfm4" and event["encodings"] not in shipped]
    # A newer libpfm4 lists topdown's metrics, which perf counts only in a group with the slots.
    events = [event for event in events
              if not re.fullmatch("0x8[0-7]00", event["encodings"][0]["code"])]
    known = {name.replace(".", "_"): name
             for name in guest.run("perf list --raw-dump pmu").stdout.split()}
    assert len(events) > 100
    differences = []
    guest.run(f"echo 0 > {WATCHDOG}")
    for batch in (events[at:at + BATCH] for at in range(0, len(events), BATCH)):
        ours = count_all(guest, "sepctl stat --source driver", [event["name"] for event in batch])
        theirs = count_all(guest, "perf stat", [for_perf(event, known) for event in batch])
        differences += [("ours", *setting) for setting in ours - theirs]
        differences += [("perf's", *setting) for setting in theirs - ours]
    guest.run(f"echo 1 > {WATCHDOG}")
    by_name = sum(not for_perf(event, known).startswith("cpu/") for event in events)
    print(f"{cpu}: {len(events)} events, {by_name} of them by perf's own name")
    assert not differences, str(differences)
