"""What QEMU and the tests must know of each processor, from the table in pmu/model.c."""
import re
from dataclasses import dataclass

from .cache import LAB

ROW = re.compile(r'\{ "([\w-]+)", "([^"]+)", "([0-9A-F]{7})\w*", (0x\w+), "([^"]+)"')


@dataclass(frozen=True)
class Model:
    intel: bool
    summary: str
    signature: int  # EAX of CPUID leaf 1
    last_leaf: int  # basic on Intel, extended on AMD
    kernel: str  # the lab's oldest whose perf knows it

    @property
    def qemu_cpu(self) -> str:
        family = (self.signature >> 8 & 0xf) + (self.signature >> 20)
        number = self.signature >> 4 & 0xf | self.signature >> 12 & 0xf0
        vendor = "GenuineIntel,level" if self.intel else "AuthenticAMD,level=13,xlevel"
        return (f"qemu64,vendor={vendor}={self.last_leaf},family={family},model={number},"
                f"stepping={self.signature & 0xf},"
                "-svm,+smap,+smep,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdtscp,+arat")


MODELS = {name: Model(name.startswith("intel"), summary, int(signature, 16), int(leaf, 16), kernel)
          for name, summary, signature, leaf, kernel
          in ROW.findall((LAB / "pmu/model.c").read_text())}
EVERYDAY = ("intel-v2", "intel-v3", "intel-v4", "intel-v5", "intel-spr", "intel-adl",
            "intel-hybrid", "intel-unknown", "amd-4", "amd-6", "amd-v2", "none")
# A boot is costly, so the tests of these run only with --slow.
VARIANTS = tuple(name for name in MODELS if name not in EVERYDAY)
DEFAULT_MODEL = "intel-v5"
