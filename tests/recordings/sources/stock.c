#include "stock.h"

static volatile unsigned long shelves = 3;

/* shop.c has a function of this name too. */
__attribute__((noipa)) static unsigned long add_up(unsigned long items)
{
	unsigned long sum = 0;

	while (items--)
		sum = sum * 31 + items / shelves;
	return sum;
}

unsigned long count_stock(unsigned long items)
{
	return add_up(items) + add_up(items / 4);
}
