"""The emulated PMU as a test sees it from the host. pmu/control.c is the other end."""
import json
import socket
from collections import Counter
from dataclasses import astuple, dataclass, field, replace
from statistics import median
from typing import Any, NamedTuple

from .cache import LabError

FAULTS = ("none", "no-count", "no-interrupt", "wrong-address", "wrong-branches", "firmware",
          "half-count", "double-count", "next-address", "stale-branches")
FIXED, IBS = 32, 39


@dataclass(frozen=True)
class Settings:
    delay: int = 0  # cycles from an overflow towards its NMI
    freeze: int = 100  # percent of the delay and skid after which branch records freeze
    shadow: int = 0  # cycles after an overflow in which PEBS sees no event
    window: int = 0  # instructions from the one that is retiring to the one that IBS tags
    fuses: bool = False  # AMD records a comparison as the source of the jump that follows it
    skid: int = 0  # instructions between the end of the delay and the NMI
    spread: int = 0  # percent by which each delay and skid may differ from those
    late: int = 64  # AMD sends one late NMI for this many real ones; 0 for none
    stalls: bool = False  # cache misses and mispredicts cost cycles
    detail: bool = False  # caches and the predictor run even before an event needs them
    tally: bool = False  # the totals run even while no counter does
    profile: bool = False  # the instructions of NMIs are counted by address
    masks: bool = False  # AMD too masks the interrupt on delivery, as under an old KVM
    away: int = 0  # milliseconds that the host takes between a handler's stop and a waiting NMI
    fault: str = "none"


# No kinder than silicon is thought to be.
HARSH: dict[str, Any] = dict(delay=60, skid=3, spread=25, freeze=50, shadow=10, window=200,
                             fuses=True, stalls=True)


class Overflow(NamedTuple):
    cpu: int
    counter: str  # "general0", "fixed1" or "ibs"
    ip: int  # the instruction that caused it
    interrupted_ip: int  # where its NMI arrived; 0 if none did
    data_address: int  # 0 unless the instruction used memory and the caches were running
    precise: bool  # PEBS took it

    @property
    def user(self) -> bool:
        return self.ip < 1 << 63


class Programming(NamedTuple):
    cpu: int
    counter: str
    select: int  # for a fixed counter, its bits of the control register shifted down
    extra: int  # the extra register that the event uses
    precise: bool


@dataclass
class Statistics:
    interrupts: int = 0
    late_interrupts: int = 0
    masked_interrupts: int = 0
    overflows: int = 0
    pebs_records: int = 0
    pebs_dropped: int = 0
    ibs_samples: int = 0
    # True totals by signal ("instructions", "cycles", ...), while the PMU was in use.
    user: Counter[str] = field(default_factory=Counter)
    kernel: Counter[str] = field(default_factory=Counter)
    # Instructions and PMU accesses of each NMI, from interrupt to return.
    costs: list[list[int]] = field(default_factory=list)

    @property
    def nmi_instructions(self) -> float:
        return median(cost[0] for cost in self.costs)

    @property
    def nmi_accesses(self) -> float:
        return median(cost[1] for cost in self.costs)


def counter_name(number: int) -> str:
    if number == IBS:
        return "ibs"
    return f"general{number}" if number < FIXED else f"fixed{number - FIXED}"


class Pmu:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel.makefile("rw")
        self.settings = Settings()

    def ask(self, *words: object) -> list[Any]:
        """One answer for each CPU."""
        print(*words, file=self._channel, flush=True)
        reply = self._channel.readline()
        if not reply:
            raise LabError("the guest stopped")
        return list(json.loads(reply))

    def configure(self, **changes: Any) -> None:
        """Changes members of Settings, at once."""
        self.settings = replace(self.settings, **changes)
        *numbers, fault = astuple(self.settings)
        self.ask("configure", *map(int, numbers), FAULTS.index(fault))

    def clear(self) -> None:
        """Empties the statistics, the overflows and the list of what was programmed."""
        self.ask("clear")

    def reset(self) -> None:
        """Clears, and goes back to the default settings."""
        self.settings = Settings()
        self.configure()
        self.clear()

    def statistics(self, cpu: int | None = None) -> Statistics:
        """Of one CPU, or of all together."""
        total = Statistics()
        for index, found in enumerate(self.ask("statistics")):
            if cpu in (None, index):
                for name, value in found.items():
                    more = Counter(value) if isinstance(value, dict) else value
                    setattr(total, name, getattr(total, name) + more)
        return total

    def overflows(self) -> list[Overflow]:
        """The truth: every overflow, in order for each CPU."""
        return [Overflow(cpu, counter_name(number), ip, interrupted, data, bool(precise))
                for cpu, log in enumerate(self.ask("overflows"))
                for number, ip, interrupted, data, precise in log]

    def programmed(self) -> list[Programming]:
        """Each new setting with which a counter has run."""
        return [Programming(cpu, counter_name(number), select, extra, bool(precise))
                for cpu, log in enumerate(self.ask("programmed"))
                for number, select, extra, precise in log]

    def profile(self, cpu: int) -> dict[int, int]:
        """Instructions run within NMIs, by the address of their block."""
        return dict(self.ask("profile")[cpu])

    def true_count(self, select: int, user: bool = True, kernel: bool = False) -> int:
        """What a counter with this event select would have counted had it always run."""
        return int(sum(in_user * user + in_kernel * kernel
                       for in_user, in_kernel in self.ask("count", select)))

    def registers(self) -> list[dict[str, int]]:
        """Each CPU's control registers by name; equal before and after a well-behaved run."""
        return self.ask("registers")

    def violations(self) -> list[str]:
        """What the guest has done wrong since this was last called."""
        return [text for texts in self.ask("violations") for text in texts]
