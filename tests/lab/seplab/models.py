"""The processors on offer. pmu/model.c holds their PMUs; this holds what QEMU must know."""
from dataclasses import dataclass


@dataclass(frozen=True)
class Model:
    vendor: str
    family: int
    number: int
    summary: str

    @property
    def qemu_cpu(self) -> str:
        levels = "level=0x23" if self.vendor == "GenuineIntel" else "level=13,xlevel=0x80000022"
        return (f"qemu64,vendor={self.vendor},family={self.family},model={self.number},stepping=7,"
                f"{levels},-svm,+smap,+smep,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdtscp,+arat")


def intel(number: int, summary: str) -> Model:
    return Model("GenuineIntel", 6, number, summary)


def amd(family: int, number: int, summary: str) -> Model:
    return Model("AuthenticAMD", family, number, summary)


MODELS = {
    "intel-v2": intel(0x55, "Skylake as KVM shows it: version 2, and nothing precise"),
    "intel-v3": intel(0x3f, "Haswell: PEBS format 2, 16 legacy branch records"),
    "intel-bdw": intel(0x4f, "Broadwell: as Haswell, with errata on the periods of instructions"),
    "intel-v4": intel(0x55, "Cascade Lake: PEBS format 3, 32 legacy branch records"),
    "intel-v5": intel(0x6a, "Ice Lake: adaptive PEBS, legacy branch records, topdown level 1"),
    "intel-spr": intel(0x8f, "Sapphire Rapids: adaptive PEBS, architectural LBR, topdown level 2"),
    "intel-adl": intel(0x97, "Alder Lake: version 5, P-cores on even CPUs and E-cores on odd"),
    "intel-atom": intel(0xbe, "Alder Lake-N: version 5, E-cores alone"),
    "intel-hybrid": intel(0xbd, "Lunar Lake: version 6, PEBS format 5, P- and E-cores likewise"),
    "intel-unknown": intel(0xfa, "version 3 with a model number that nobody knows"),
    "amd-4": amd(0x17, 0x31, "Zen 2 with the four legacy counters only"),
    "amd-6": amd(0x17, 0x31, "Zen 2: six counters, IBS"),
    "amd-v2": amd(0x19, 0x11, "Zen 4: PerfMonV2, IBS, LbrV2"),
    "none": amd(0x17, 0x31, "a virtual machine without a PMU"),
}
# They differ little from others, so their tests run only with --slow.
VARIANTS = ("intel-bdw", "intel-atom")
DEFAULT_MODEL = "intel-v5"
