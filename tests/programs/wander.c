/* wander SECONDS: calls down a random path of 16 functions, so that nearly every stack is new. */
#include <stdint.h>
#include <stdlib.h>

#include "spin.h"

typedef void step(uint64_t path, int depth);
static step *const steps[4];

#define STEP(name)                                                                      \
	__attribute__((noipa, optimize("no-optimize-sibling-calls"))) static void name( \
		uint64_t path, int depth)                                               \
	{                                                                               \
		if (depth)                                                              \
			steps[path % 4](path / 4, depth - 1);                           \
		for (volatile int i = 0; !depth && i < 1000; i++)                       \
			continue;                                                       \
	}

STEP(north)
STEP(east)
STEP(south)
STEP(west)
static step *const steps[4] = { north, east, south, west };

int main(int count, char **arguments)
{
	for (double end = thread_seconds() + atof(arguments[1]); thread_seconds() < end;)
		for (int i = 0; i < 1000; i++)
			north(random(), 16);
	return 0;
}
