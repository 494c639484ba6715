/*
 * worker EFFORT HOW: repeats a unit of work whose cost is EFFORT.
 *   silent  for 0.2 s          print  the same, and prints the count
 *   marks   the same, and calls sep_work()     once  a fixed number of times
 */
#include <sep/marks.h>
#include <stdio.h>
#include <string.h>

#include "work.h"

WORK(unit)

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	long effort = atol(argv[1]), count = 0;

	for (double end = seconds() + 0.2; strcmp(argv[2], "once") ? seconds() < end : count < 100;
	     count++)
		unit(effort);
	if (!strcmp(argv[2], "print"))
		printf("\033[1m%ld,%03ld iterations\033[0m\r\n", count, 0L);
	if (!strcmp(argv[2], "marks"))
		sep_work(count);
	return 0;
}
