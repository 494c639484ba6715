"""As google.cpp. The work is in C, since not every Python shows its own functions."""
import ctypes
import os

work = ctypes.CDLL(os.environ["WORK_LIBRARY"])


def test_Changed(benchmark):
    work.untimed_work(3000000)
    benchmark(work.changed, int(os.environ["EFFORT"]))
    work.untimed_work(10000000)


def test_Paused(benchmark):
    def prepare():
        work.untimed_work(1000000)
    benchmark.pedantic(lambda: work.steady(2000000), setup=prepare, rounds=40)
