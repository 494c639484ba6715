// EFFORT in the environment is the cost of changed(). All that is named untimed_* is outside the timer.
#include <benchmark/benchmark.h>
#include <stdlib.h>

#include "work.h"

WORK(changed)
WORK(steady)
WORK(other)
WORK(untimed_before)
WORK(untimed_after)
WORK(untimed_paused)

static void Changed(benchmark::State &state)
{
	long effort = atol(getenv("EFFORT"));

	untimed_before(3000000);
	for (auto _ : state)
		changed(effort);
	untimed_after(10000000);
}
BENCHMARK(Changed);

static void Paused(benchmark::State &state)
{
	while (state.KeepRunning()) {
		state.PauseTiming();
		untimed_paused(100000);
		state.ResumeTiming();
		steady(200000);
	}
}
BENCHMARK(Paused)->Unit(benchmark::kMicrosecond);

struct Fixture : benchmark::Fixture {
	void SetUp(benchmark::State &) override { untimed_before(3000000); }
	void TearDown(benchmark::State &) override { untimed_after(3000000); }
};

BENCHMARK_F(Fixture, Other)(benchmark::State &state)
{
	for (auto _ : state)
		other(5000);
}

BENCHMARK_MAIN();
