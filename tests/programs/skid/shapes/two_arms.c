/* Both arms of an if end in a division, and one runs seven times in eight. */
#include "shape.h"

HOT void hot(long n)
{
	double top = (double)(seed >> 50), x = 3;

	for (; n; n--) {
		if (n & 7) {
			x = top / x; /* costly: divide */
		} else {
			sink = n;
			x = x / top; /* costly: divide */
			x = top / x; /* costly: divide */
			x = x / top; /* costly: divide */
		}
	}
	sink = x > 1;
}

MAIN
