"""The lab: a Debian 12 guest under QEMU with an emulated PMU. See docs/lab.md."""
from .cache import CHECKOUT, LabError
from .guest import Guest, GuestFault
from .models import DEFAULT_MODEL, MODELS
from .pmu import FAULTS
from .root import ALL_KERNELS, CHECKED, KERNELS, OTHER_KERNELS

__all__ = ["ALL_KERNELS", "CHECKED", "CHECKOUT", "DEFAULT_MODEL", "FAULTS", "Guest", "GuestFault",
           "KERNELS", "LabError", "MODELS", "OTHER_KERNELS"]
