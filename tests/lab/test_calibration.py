"""Measuring skid with no set-up, and telling its two kinds apart."""
import json

import pytest


def record(guest, event, cache="cache"):
    """Returns how many interrupts it took."""
    guest.pmu.clear()
    guest.run(f"XDG_CACHE_HOME={guest.cwd / cache} sepctl record -q --force -o run.sep "
              f"--no-precise -e {event}:u:sa=1000003 -- true")
    return guest.pmu.statistics().interrupts


def kept(guest):
    file, = guest.cwd.glob("cache/sep/machines/*-skid.json")
    return json.loads(file.read_text())


def mean(skid):
    return sum(distance * chance for distance, chance in enumerate(skid["chances"]))


@pytest.mark.slow
@pytest.mark.statistical
@pytest.mark.parametrize("delay, skid", [(0, 12), (60, 3)])
def test_the_first_recording_measures_skid_and_its_kind(boot, delay, skid):
    guest = boot("intel-v5")
    guest.pmu.configure(delay=delay, skid=skid, spread=25)
    assert record(guest, "branch-misses") > 1000
    found = kept(guest)
    assert set(found) == {"cycles", "branch-misses"}
    assert mean(found["cycles"]) == pytest.approx(skid + 1, abs=0.7)
    assert mean(found["branch-misses"]) == pytest.approx(delay + skid + 1, abs=1.5)
    assert found["branch-misses"]["in_time"] == pytest.approx(delay / (delay + skid), abs=0.1)
    assert record(guest, "branch-misses") < 200 and kept(guest) == found


def test_nothing_is_measured_that_cannot_be_kept_or_was_tried_in_vain(boot):
    guest = boot("intel-v5")
    (guest.cwd / "file").touch()
    assert record(guest, "cycles", cache="file") < 200
    assert record(guest, "cycles", cache="/root/.cache") < 200
