/* Counts primes twice, slowly and quickly, so that there is a hotspot to find. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static __attribute__((noinline)) bool is_prime(unsigned number)
{
	for (unsigned factor = 2; factor * factor <= number; factor++) {
		unsigned remainder = number % factor;

		if (remainder == 0)
			return false;
	}
	return true;
}

static __attribute__((noinline)) unsigned count_by_division(unsigned limit)
{
	unsigned count = 0;

	for (unsigned number = 2; number < limit; number++)
		count += is_prime(number);
	return count;
}

static __attribute__((noinline)) unsigned count_by_sieve(unsigned limit)
{
	bool *composite = calloc(limit, sizeof(*composite));
	unsigned count = 0;

	if (!composite)
		abort();
	for (size_t number = 2; number < limit; number++) {
		if (composite[number])
			continue;
		count++;
		for (size_t multiple = 2 * number; multiple < limit; multiple += number)
			composite[multiple] = true;
	}
	free(composite);
	return count;
}

int main(int argc, char **argv)
{
	unsigned limit = argc > 1 ? strtoul(argv[1], NULL, 10) : 5000000;

	printf("%u primes by division, %u by sieve\n", count_by_division(limit),
	       count_by_sieve(limit));
	return 0;
}
