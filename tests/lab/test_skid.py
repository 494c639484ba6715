"""The quick check, the self-test and the calibration, on sound and on broken PMUs."""
import json

import pytest

import skid_truth
from driver_lab import forgive_kvm
from seplab import MODELS
from seplab.pmu import HARSH
from skid_truth import sep, skid

# Stalls make the guest several times slower.
QUICK = {name: HARSH[name] for name in ("delay", "skid", "spread", "shadow", "window")}


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    return skid_truth.build(tmp_path_factory.mktemp("skid"), skid.WORKLOADS / "kernels.c")


@pytest.fixture
def fresh(boot):
    """Boots a guest that remembers no self-test or calibration, before the test or after it."""
    guests = []

    def take(cpu, **options):
        guests.append(boot(cpu, **options))
        # With no kernel names to read, a recording ends far sooner.
        guests[-1].run("sysctl kernel.kptr_restrict=2")
        return guests[-1]

    yield take
    for guest in guests:
        if guest.alive:
            guest.pmu.reset()
            guest.forget_machine()
            guest.run("sysctl kernel.kptr_restrict=0")


def self_test(guest):
    """The exit status, and the worst status of each check for each source."""
    result = guest.run("sepctl doctor --self-test --format json", check=False)
    found = {}
    for check in json.loads(result.stdout)["checks"]:
        key = (check["finding"].split(",")[0], check["check"])
        found[key] = check["status"] if found.get(key, "ok") == "ok" else found[key]
        found["said", check["check"]] = check["finding"]
    return result.returncode, found


def record(guest, kernels, *options):
    """What was said, and the report."""
    said = guest.run(["sepctl", "record", "--force", "-o", "run.sep", *options, "--", kernels, 0.1,
                      "primes"]).stderr
    return said, sep.report(guest.cwd / "run.sep")


@pytest.mark.statistical
def test_a_passed_self_test_makes_both_sources_exact(fresh, kernels):
    """With KVM loaded, as it is on a stock host."""
    guest = fresh("intel-v5")
    guest.run("modprobe kvm_intel")
    forgive_kvm(guest)
    guest.pmu.configure(skid=9, spread=25)
    said, report = record(guest, kernels)
    assert "--self-test" in said and report["attribution"] == "corrected"

    status, found = self_test(guest)
    assert status == 0, found
    assert all(found[source, check] == "ok" for source in ("driver", "perf")
               for check in ("interrupts", "counts", "precise", "branch records"))
    assert found["said", "self-test"].endswith("exact by default, by the driver")
    for source in ("driver", "perf"):
        run = skid_truth.record(guest, kernels, "cycles", 0.1, "primes",
                                options=["--source", source])
        report = sep.report(run.recording)
        assert (report["source"], report["attribution"]) == (source, "exact")
        found = skid.addresses(run.recording, kernels)
        assert found.total() > 20 and not found - run.truth
    said, report = record(guest, kernels, "--no-precise")
    assert "--self-test" not in said and report["attribution"] == "corrected"
    guest.run("rmmod kvm_intel kvm")


@pytest.mark.statistical
def test_ibs_is_neither_the_default_for_time_nor_called_exact(fresh, kernels):
    guest = fresh("amd-v2")
    guest.pmu.configure(**QUICK)
    status, found = self_test(guest)
    assert status == 0 and found["driver", "precise"] == found["perf", "precise"] == "ok", found
    guest.pmu.clear()
    _, report = record(guest, kernels)
    assert report["attribution"] == "corrected" and not guest.pmu.statistics().ibs_samples
    for source in ("driver", "perf"):
        said, report = record(guest, kernels, "-e", "cycles:p", "--source", source)
        assert report["attribution"] == "tagged" and "For time, leave out :p" in said


@pytest.mark.statistical
@pytest.mark.slow
def test_auto_takes_the_source_that_is_exact(fresh, kernels):
    """Haswell isolates page tables, and has PEBS for few events."""
    guest = fresh("intel-v3")
    guest.pmu.configure(**HARSH)
    status, found = self_test(guest)
    assert status == 0 and found["said", "self-test"].endswith("through perf_event"), found
    _, report = record(guest, kernels)
    assert (report["source"], report["attribution"]) == ("perf", "exact")
    refused = guest.run("sepctl record -e cache-misses:p -- true", check=False)
    assert refused.returncode == 1 and "cannot be precise" in refused.stderr


@pytest.mark.statistical
@pytest.mark.slow
@pytest.mark.parametrize("cpu", [name for name in MODELS if name != "none"])
def test_the_self_test_passes_on_every_harsh_model(fresh, cpu):
    guest = fresh(cpu, kernel=MODELS[cpu].kernel)
    guest.pmu.configure(**HARSH)
    status, found = self_test(guest)
    assert status == 0 and found["driver", "counts"] == "ok", found


@pytest.mark.parametrize("cpu, fault, check", [("intel-v5", "next-address", "precise"),
                                               ("amd-v2", "next-address", "precise"),
                                               ("intel-v5", "stale-branches", "branch records")]
                         + [pytest.param(*row, marks=pytest.mark.slow) for row in (
                             ("intel-v4", "wrong-address", "precise"),
                             ("intel-v5", "wrong-branches", "branch records"),
                             ("intel-v5", "half-count", "counts"),
                             ("intel-v5", "double-count", "counts"),
                             ("intel-v5", "no-count", "interrupts"),
                             ("intel-v5", "no-interrupt", "interrupts"))])
def test_what_fails_the_self_test_is_not_used(fresh, kernels, cpu, fault, check):
    guest = fresh(cpu)
    guest.pmu.configure(**QUICK, fault=fault)
    status, found = self_test(guest)
    assert status == 1
    assert {key for key, value in found.items() if value == "problem" and key[1] != "self-test"} \
        == {("driver", check), ("perf", check)}
    _, report = record(guest, kernels)
    assert report["attribution"] == ("exact" if check == "branch records" else "corrected")


@pytest.mark.parametrize("fault", ["no-count", "no-interrupt", "half-count", "double-count"])
def test_a_broken_pmu_steps_down_to_the_timer(fresh, kernels, fault):
    guest = fresh("intel-v5")
    guest.pmu.configure(fault=fault)
    said, report = record(guest, kernels)
    assert report["source"] == "timer" and sep.samples(report, function="hot_is_prime")
    assert "the PMU failed a check" in said
    refused = guest.run("sepctl record -e branches -- true", check=False)
    assert refused.returncode == 1 and "the PMU failed a check" in refused.stderr


@pytest.mark.statistical
def test_calibration_finds_the_skid_and_correction_undoes_it(fresh, kernels):
    guest = fresh("intel-v5")
    guest.pmu.configure(skid=12, spread=25)
    checks = json.loads(guest.run("sepctl doctor --calibrate --format json").stdout)["checks"]
    means = {check["check"]: float(check["finding"].split()[1]) for check in checks
             if check["finding"].startswith("lands")}
    assert means == pytest.approx(dict.fromkeys(skid_truth.PERIODS, 13), abs=0.7)
    guest.pmu.configure(stalls=True)
    errors = [skid_truth.record(guest, kernels, event, 0.5, kernel).errors()
              for event, kernel in (("cycles", "primes"), ("cycles", "columns"),
                                    ("branch-misses", "machine"), ("cache-misses", "hash"))]
    assert sum(corrected for _, corrected in errors) < sum(raw for raw, _ in errors) / 4, errors


@pytest.mark.statistical
def test_kernel_code_is_corrected_and_annotated_without_a_vmlinux(boot):
    guest = boot("intel-v5")
    guest.run("sepctl record --force -o run.sep -e branches:k:sa=1009 -- "
              "dd if=/dev/urandom of=/dev/null bs=4096 count=200")
    found = json.loads(sep.sepctl("annotate", guest.cwd / "run.sep", "--format", "json").stdout)
    rows = [row for function in found["functions"] for row in function["instructions"]
            if row["text"]]
    others = [row for row in rows if not row["text"].split()[0].startswith(("j", "call", "ret"))]
    total = found["columns"][0]["samples"]
    on_branches = sum(row["samples"] for row in rows) - sum(row["samples"] for row in others)
    # About a tenth find no branch within the skid, and must say so.
    assert on_branches > 0.85 * total
    assert on_branches + sum(row["doubtful"] for row in others) > 0.98 * total
