"""
Stock perf is the referee: a driver and a model written from the same facts would share their
mistakes, so everything that the lab models must first work under unmodified Linux.
"""
from collections import Counter
from typing import Callable, Iterator

import pytest
from pytest import approx

from seplab import MODELS, Guest
from seplab.models import VARIANTS
from stock_perf import Known, Perf, build_known

Boot = Callable[..., Guest]
ROUNDS = 200_000
DIVIDE = f"divide {ROUNDS}"
PERIOD = 10_007
START_UP = 25_000  # instructions before and after the loop, at most


def on(*cpus: str) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("cpu, kernel", [
        pytest.param(cpu, MODELS[cpu].kernel,
                     marks=[pytest.mark.slow] * (cpu in VARIANTS)) for cpu in cpus])


def core(cpu: str, event: str, modifiers: str = "u") -> str:
    """The event on CPU 0, which a hybrid must be told is a P-core."""
    hybrid = cpu in ("intel-adl", "intel-hybrid", "intel-ptl")
    return f"{'cpu_core' if hybrid else 'cpu'}/{event}/{modifiers}"


@pytest.fixture(scope="module")
def known(tmp_path_factory: pytest.TempPathFactory) -> Known:
    return build_known(tmp_path_factory.mktemp("known"))


@pytest.fixture
def perf(boot: Boot, known: Known, cpu: str, kernel: str) -> Iterator[Perf]:
    """The watchdog would share perf's handler, and reading kernel symbols takes perf seconds."""
    guest = boot(cpu, kernel, module=False)
    guest.run("sysctl kernel.kptr_restrict=2 kernel.nmi_watchdog=0", check=False)
    yield Perf(guest, known)
    if guest.alive:
        guest.run("sysctl kernel.kptr_restrict=0 kernel.nmi_watchdog=1", check=False)


# Of the other models, these have behaviour of their own.
UNUSUAL = ["intel-bdw", "intel-atom", "intel-glm", "intel-ptl"]
WITH_PMU = [name for name in MODELS if name not in ("none", *VARIANTS)] + UNUSUAL
WITH_PEBS = ["intel-v3", "intel-v4", "intel-v5", "intel-spr", "intel-hybrid", *UNUSUAL]


@on(*WITH_PMU)
def test_counts_a_known_loop(perf: Perf, cpu: str) -> None:
    events = ",".join(core(cpu, name) for name in ("instructions", "cpu-cycles",
                                                   "branch-instructions"))
    assert perf.stat(events, DIVIDE) == approx([8 * ROUNDS, 47 * ROUNDS, ROUNDS],
                                               abs=START_UP)


@pytest.mark.statistical
@on(*WITH_PMU)
def test_samples_land_where_the_skid_says(perf: Perf, cpu: str) -> None:
    skid = 0 if cpu.startswith("amd") else 3
    perf.guest.pmu.configure(skid=skid)
    samples = perf.addresses(f"-e {core(cpu, 'cpu-cycles')} -c {PERIOD}", DIVIDE)
    truth = [overflow for overflow in perf.guest.pmu.overflows() if overflow.user]
    at = perf.known.at
    assert len(samples) == approx(47 * ROUNDS / PERIOD, rel=0.01)
    assert samples.count(at[f"divide_plus{skid}"]) == approx(len(samples) * 40 / 47, rel=0.05)
    assert Counter(overflow.ip for overflow in truth).most_common(1)[0][0] == at["divide_div"]
    assert not Counter(samples) - Counter(overflow.interrupted_ip for overflow in truth)
    statistics = perf.guest.pmu.statistics()
    assert bool(statistics.late_interrupts) == cpu.startswith("amd")
    assert statistics.nmi_accesses == {"amd-4": 3, "amd-6": 3, "amd-v2": 6}.get(cpu, 8)


@on("none")
def test_without_a_pmu_there_is_nothing_to_count(perf: Perf) -> None:
    assert perf.stat("cycles", DIVIDE) == [None]


@on("intel-v5")
def test_skid_is_drawn_for_each_interrupt(perf: Perf) -> None:
    perf.guest.pmu.configure(skid=8, spread=25)
    samples = Counter(perf.addresses("-e branches:u -c 101", DIVIDE))
    # Skids of 6 to 10 after the loop's branch reach five of its eight instructions.
    reached = {ip for ip, count in samples.items() if count > 50}
    assert len(reached) == 5 and perf.known.at["divide_top"] in reached


@pytest.mark.statistical
@on("intel-v5")
def test_a_delay_in_cycles_ends_within_the_slow_instruction(perf: Perf) -> None:
    """A round later, 40 of its 47 cycles are the division's again; 47 instructions would not be."""
    perf.guest.pmu.configure(delay=47)
    samples = perf.addresses(f"-e cycles:u -c {PERIOD}", DIVIDE)
    assert samples.count(perf.known.at["divide_plus0"]) == approx(len(samples) * 40 / 47, rel=0.05)
    perf.guest.pmu.configure(delay=20, skid=3)
    samples = perf.addresses("-e branches:u -c 1009", DIVIDE)
    assert samples.count(perf.known.at["divide_plus3"]) > 0.95 * len(samples)


@pytest.mark.statistical
@on("intel-v3", "intel-v5", "amd-v2")
def test_branch_records_freeze_before_the_interrupt_is_taken(perf: Perf) -> None:
    """An NMI at a function's first instruction follows its call, which early freezing misses."""
    at = perf.known.at
    for freeze, behind in ((100, False), (0, True)):
        perf.guest.pmu.configure(skid=3, freeze=freeze)
        samples = perf.record("-e branches:u -c 1009 -j any,u", "calls 20000", "ip,brstack")
        gaps = [int(words[0], 16) - int(words[1].split("/")[1], 16) for words in samples
                if int(words[0], 16) == at["inner"]]
        assert len(gaps) > 5 and all(bool(gap) == behind for gap in gaps)


@pytest.mark.statistical
@on("intel-v5", "intel-spr")
def test_branch_records_time_stalls_and_flag_mispredicts(perf: Perf) -> None:
    def records(loop: str) -> list[list[str]]:
        samples = perf.record(f"-e cycles:u -c {PERIOD} -j any,u", loop, "brstack")
        return [word.split("/") for words in samples for word in words]

    perf.guest.pmu.configure(stalls=True)
    cycles = Counter(int(record[5]) for record in records("stride 10000"))
    assert 200 < cycles.most_common(1)[0][0] < 220
    flags = [record[2] for record in records("guess 40000")
             if int(record[0], 16) == perf.known.at["guess_branch"]]
    assert flags.count("M") == approx(len(flags) / 2, rel=0.3)


@pytest.mark.statistical
@on("intel-v4")
def test_pebs_has_a_shadow_and_only_some_events(perf: Perf) -> None:
    assert not perf.addresses("-e r00c4:upp -c 1009", "calls 20000")
    perf.guest.pmu.configure(shadow=10)
    # Six of the seven branches come within ten cycles, and the other waits for the division.
    samples = perf.addresses("-e r04c4:upp -c 1009", "calls 20000")
    assert samples.count(perf.known.at["inner_return"]) > 0.8 * len(samples) > 50


@pytest.mark.statistical
@on("amd-v2")
def test_ibs_tags_ahead_of_a_stall_and_drops_wrong_paths(perf: Perf) -> None:
    perf.guest.pmu.configure(window=19)
    samples = Counter(perf.addresses("-C 0 -e ibs_op// -c 50000", DIVIDE))
    assert samples.most_common(1)[0][0] == perf.known.at["divide_plus3"] - 4
    tagged = []
    for window in (0, 19):
        perf.guest.pmu.configure(window=window)
        tagged.append(len(perf.addresses("-C 0 -e ibs_op// -c 10000", "guess 200000")))
    assert tagged[1] < 0.6 * tagged[0]


@pytest.mark.statistical
@on(*WITH_PEBS)
def test_pebs_is_exact(perf: Perf, cpu: str) -> None:
    perf.guest.pmu.configure(skid=5)
    samples = perf.addresses(f"-e {core(cpu, 'cpu-cycles', 'upp')} -c {PERIOD}", DIVIDE)
    assert len(samples) == approx(47 * ROUNDS / PERIOD, rel=0.01)
    assert samples == [overflow.ip for overflow in perf.guest.pmu.overflows() if overflow.precise]


@pytest.mark.statistical
@on("intel-v4", "intel-v5")
def test_pdir_with_registers(perf: Perf) -> None:
    samples = perf.record(f"-e r01c0:uppp -c {PERIOD} --intr-regs=si,cx", DIVIDE, "ip,iregs")
    at = perf.known.at
    in_loop = [words for words in samples if at["divide_top"] <= int(words[0], 16)
               <= at["divide_branch"]]
    assert len(in_loop) == approx(8 * ROUNDS / PERIOD, abs=2)
    assert all("SI:0x7" in words for words in in_loop)
    assert {setting.counter for setting in perf.guest.pmu.programmed() if setting.precise} <= {
        "general1", "fixed0"}


@pytest.mark.statistical
@on("amd-6", "amd-v2")
def test_ibs_is_exact_and_knows_data_addresses(perf: Perf) -> None:
    perf.guest.pmu.configure(skid=5)
    samples = perf.record("-C 0 -e ibs_op/cnt_ctl=1/ -c 20016 -d", "stride 200000", "addr,ip")
    at = perf.known.at
    loads = [int(words[0], 16) for words in samples if int(words[1], 16) == at["stride_load"]]
    assert len(loads) > 5
    assert loads == [overflow.data_address for overflow in perf.guest.pmu.overflows()
                     if overflow.ip == at["stride_load"]]
    assert all(0 <= address - at["table"] < 8 << 20 for address in loads)


@pytest.mark.statistical
@on("intel-v3", "intel-v5", "intel-spr", "amd-v2")
def test_branch_records_follow_the_loop(perf: Perf) -> None:
    at = perf.known.at
    order = [("calls_outer", "outer"), ("outer", "short_one"), ("short_one", "outer_inner"),
             ("outer_inner", "inner"), ("inner_return", "outer_return"),
             ("outer_return", "calls_back"), ("calls_branch", "calls_outer")]
    newest_first = [(at[source], at[target]) for source, target in reversed(order)] * 6
    samples = perf.record(f"-e cycles:u -c {PERIOD} -j any,u", "calls 50000", "brstack")
    stacks = [[tuple(int(part, 16) for part in word.split("/")[:2]) for word in words]
              for words in samples]
    right = [stack for stack in stacks if len(stack) >= 16
             and any(stack == newest_first[start:start + len(stack)] for start in range(7))]
    assert len(stacks) > 200 and len(right) > 0.9 * len(stacks)


@pytest.mark.statistical
@on("intel-v4", "intel-spr")
def test_call_stack_mode_forgets_what_returned(perf: Perf) -> None:
    at = perf.known.at
    samples = perf.record(f"-e cycles:u -c {PERIOD} --call-graph lbr", "calls 50000")
    # perf prints offsets in the file, and starts a stack at the entry of the innermost function.
    stacks = Counter(tuple(int(word, 16) % 0x1000 for word in words[:3]) for words in samples)
    expected = tuple(at[name] % 0x1000 for name in ("inner", "outer_inner", "calls_outer"))
    assert stacks[expected] > 150


@pytest.mark.statistical
@on("intel-v4", "amd-v2")
def test_caches_and_predictor(perf: Perf) -> None:
    events = "cache-misses:u,branch-misses:u"
    assert perf.stat(events, "stride 100000") == approx([100_000, 0], abs=3000)
    assert perf.stat(events, "guess 100000") == approx([0, 50_000], abs=3000)


@pytest.mark.statistical
@on("intel-v4", "intel-v5")
def test_load_latency_finds_misses_and_contention(perf: Perf) -> None:
    perf.cpus = "0,1"
    at = perf.known.at
    options = "-e cpu/mem-loads,ldlat=30/upp -c 503 -d -W"
    for loop, ip, level, latency in (("stride", "stride_load", "RAM", "200"),
                                     ("share", "share_update", "HitM", "90")):
        samples = perf.record(options, f"{loop} 100000", "addr,data_src,weight,ip")
        found = [words for words in samples if int(words[-1], 16) == at[ip]]
        assert len(found) > 50
        assert all(level in "".join(words) and words[-2] == latency for words in found)


@pytest.mark.statistical
@on("intel-v5", "intel-spr")
def test_topdown_blames_the_right_part(perf: Perf) -> None:
    events = "{slots,topdown-retiring,topdown-bad-spec,topdown-fe-bound,topdown-be-bound}:u"
    for loop, worst in (("divide 50000", 3), ("guess 100000", 1)):
        slots, *parts = [count or 0 for count in perf.stat(events, loop)]
        assert sum(parts) == approx(slots, rel=0.02)
        assert parts.index(max(parts)) == worst


@on("intel-adl", "intel-hybrid")
def test_each_core_type_has_its_own_counters(perf: Perf) -> None:
    perf.cpus = "1"
    big, small = perf.stat("cpu_core/instructions/u,cpu_atom/instructions/u", DIVIDE)
    assert not big and small == approx(8 * ROUNDS, rel=0.02)


@on("intel-v5")
def test_any_event_counts_and_its_setting_is_logged(perf: Perf) -> None:
    offcore = "cpu/event=0xb7,umask=1,offcore_rsp=0x10001/u"
    counts = perf.stat(f"r0148:u,r3f24:u,{offcore}", DIVIDE)
    pmu = perf.guest.pmu
    rates = [pmu.true_count(code) / pmu.true_count(0xc0) for code in (0x0148, 0x3f24, 0x01b7)]
    assert counts == approx([8 * ROUNDS * rate for rate in rates], rel=0.02)
    assert len(set(counts)) == 3
    assert (0x4101b7, 0x10001) in {(setting.select & ~0x100000, setting.extra)
                                   for setting in pmu.programmed()}


@on("intel-v5")
def test_broken_models_are_broken(perf: Perf) -> None:
    pmu = perf.guest.pmu
    pmu.configure(fault="no-count")
    assert perf.stat("instructions:u", DIVIDE) == [0]
    pmu.configure(fault="half-count")
    assert perf.stat("instructions:u", DIVIDE) == approx([4 * ROUNDS], rel=0.02)
    pmu.configure(fault="next-address")
    samples = Counter(perf.addresses(f"-e cycles:upp -c {PERIOD}", DIVIDE))
    assert samples.most_common(1)[0][0] == perf.known.at["divide_plus0"]
    pmu.configure(fault="firmware")
    assert perf.guest.run("true") and pmu.registers()[0]["select7"] & 1 << 22
    pmu.configure(fault="no-interrupt")
    assert not perf.record(f"-e cycles:u -c {PERIOD}", DIVIDE)
    perf.guest.close()
