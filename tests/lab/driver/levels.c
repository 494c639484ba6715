/* On each CPU in turn, loads from each level of the lab's memory, in a function named after it. */
#include <sched.h>
#include <unistd.h>

enum { LOADS = 1 << 16, LINE = 64, SHARED_LINES = 1 << 12 };

static volatile char memory[LOADS][LINE], shared[SHARED_LINES][LINE];

#define LOADER(name, from, lines, count)               \
	static __attribute__((noipa)) void name(void)  \
	{                                              \
		for (unsigned i = 0; i < (count); i++) \
			(void)(from)[i % (lines)][0];  \
	}

LOADER(from_l1, memory, 1 << 7, LOADS)
LOADER(from_l2, memory, 1 << 11, LOADS)
LOADER(from_l3, memory, 1 << 13, LOADS)
LOADER(from_ram, memory, LOADS, LOADS)
LOADER(from_other_core, shared, SHARED_LINES, SHARED_LINES)

/* The first pass misses, and where samples go by time, that can outweigh all the others. */
static __attribute__((noipa)) void warm(unsigned lines)
{
	for (unsigned i = 0; i < lines; i++)
		(void)memory[i][0];
}

static void pin(long cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	sched_setaffinity(0, sizeof(set), &set);
}

int main(void)
{
	long cpus = sysconf(_SC_NPROCESSORS_ONLN);

	for (long cpu = 0; cpu < cpus; cpu++) {
		pin(cpu);
		from_l1();
		warm(1 << 11);
		from_l2();
		warm(1 << 13);
		from_l3();
		from_ram();
		for (int round = 0; round < LOADS / SHARED_LINES; round++) {
			pin((cpu + 1) % cpus);
			for (int i = 0; i < SHARED_LINES; i++)
				shared[i][0] = 1;
			pin(cpu);
			from_other_core();
		}
	}
	return 0;
}
