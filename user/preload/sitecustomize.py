# SPDX-License-Identifier: MIT
"""Turns on CPython's perf trampolines for as long as they cannot change what the program does.

PYTHONPERFSUPPORT would do it whatever the cost: CPython then turns its JIT off with a warning, and
since each Python call takes C stack, deep recursion fails. Every Python must be able to run this.
"""
import os
import sys

HERE = os.path.dirname(__file__)
FRAME_BYTES = 2048  # twice what a call through a trampoline takes
DEEPEST = 3000  # 3.12 and 3.13 count such calls against a fixed limit
UNLIMITED_THREAD_STACK = 2 << 20


def stack_bytes():
    with open("/proc/self/limits", "rb") as limits:
        size = limits.read().split(b"Max stack size")[1].split()[0]
    return int(size) if size.isdigit() else UNLIMITED_THREAD_STACK


def leave_word():
    """Lets sepctl say why functions are missing."""
    try:
        open(os.path.join(os.environ["SEP_JIT_DIRECTORY"], "python-off"), "ab").close()
    except (KeyError, OSError):
        pass


def turn_off():
    sys.deactivate_stack_trampoline()
    leave_word()


def watch(modules, name, is_safe):
    """Turns the trampolines off when a function is given a value that is not safe with them."""
    original = getattr(modules[0], name)

    def watched(*values):
        result = original(*values)
        if values and not is_safe(values[0].__index__()):
            turn_off()
        return result
    # pickle finds a function by its module and name, so it comes back as the original elsewhere.
    watched.__name__ = watched.__qualname__ = name
    watched.__module__, watched.__doc__ = modules[0].__name__, original.__doc__
    for module in modules:
        setattr(module, name, watched)


def reaches(depth):
    try:
        return depth <= 0 or reaches(depth - 1)
    except RecursionError:
        return False


def jit_will_be_on():
    """It is turned on only after this has run. Before 3.14 only the variable can tell."""
    if hasattr(sys, "_jit") and not sys._jit.is_available() or sys.version_info < (3, 13):
        return False
    if os.environ.get("PYTHON_JIT") or not hasattr(sys, "_jit"):
        return not (os.environ.get("PYTHON_JIT") or "0").startswith("0")
    import sysconfig
    flags = (sysconfig.get_config_var("PY_CORE_CFLAGS") or "").split()
    return not {"-D_Py_TIER2=3", "-D_Py_TIER2=6"} & set(flags)  # these are off until asked for


def turn_on():
    import _thread
    deepest = min(DEEPEST, stack_bytes() // FRAME_BYTES)
    if sys.getrecursionlimit() > deepest or jit_will_be_on():
        return leave_word()
    sys.activate_stack_trampoline("perf")
    # The first releases of 3.12 allow fewer such calls than the default recursion limit.
    if sys.version_info < (3, 13) and not reaches(sys.getrecursionlimit() - 100):
        return turn_off()
    threads = [_thread] + [sys.modules[name] for name in ["threading"] if name in sys.modules]
    watch([sys], "setrecursionlimit", lambda depth: depth <= deepest)
    watch(threads, "stack_size", lambda size: not size or size >= deepest * FRAME_BYTES)


sys.path[:] = [entry for entry in sys.path if entry != HERE]
sys.path_importer_cache.pop(HERE, None)
if hasattr(sys, "activate_stack_trampoline") and not sys.is_stack_trampoline_active():
    try:
        turn_on()
    except (OSError, ValueError):  # it was built without trampolines
        leave_word()

# The one that this hides runs in its place. If there is none, `site` expects the ImportError.
hidden_by = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
