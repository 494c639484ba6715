/* A long rep movsb. It can be interrupted part-way, so its samples must not be moved. */
#include "workload.h"

static char from[1 << 18], to[1 << 18];

HOT void hot(long n)
{
	long a = 0;
	REPEAT(n)
	{
		char *s = from, *d = to;
		size_t len = sizeof to;
		ASM(COSTLY(1) "rep movsb" : "+S"(s), "+D"(d), "+c"(len) : : "memory"); /* costly */
		ASM("add $3, %0" : "+r"(a));
	}
}

int main(int argc, char **argv)
{
	return run(argc, argv, hot, 200);
}
