/* Spends argv[1] seconds of CPU time in first(), then three times as much in second(). */
#include <stdlib.h>

#include "spin.h"

SPINNER(first)
SPINNER(second)

int main(int argc, char **argv)
{
	double seconds = argc > 1 ? strtod(argv[1], NULL) : 0.05;

	first(seconds);
	second(3 * seconds);
	return 0;
}
