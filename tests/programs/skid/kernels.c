/* Everyday routines with no answer key, for the lab, which knows the truth. argv[2] picks one. */
#include <string.h>

#include "workload.h"

enum { COUNT = 512, TABLE = 1 << 19, SIDE = 24 };

static uint64_t state = 1, table[TABLE];
static volatile uint64_t sink, modulus = 1000003;

static uint64_t random_number(void)
{
	state = state * 6364136223846793005U + 1442695040888963407U;
	return state >> 33;
}

HOT void hot_partition(int *items, int count)
{
	if (count < 2)
		return;

	int pivot = items[count / 2], low = 0, high = count - 1;

	while (low <= high) {
		while (items[low] < pivot)
			low++;
		while (items[high] > pivot)
			high--;
		if (low <= high) {
			int kept = items[low];

			items[low++] = items[high];
			items[high--] = kept;
		}
	}
	hot_partition(items, high + 1);
	hot_partition(items + low, count - low);
}

HOT void hot_sort(long n)
{
	int items[COUNT];

	for (n /= COUNT; n; n--) {
		for (int i = 0; i < COUNT; i++)
			items[i] = (int)(random_number() % modulus);
		hot_partition(items, COUNT);
	}
}

HOT void hot_hash(long n)
{
	for (; n; n--) {
		uint64_t key = random_number() % (TABLE / 4) + 1;
		uint64_t slot = key * 2654435761U % (TABLE - modulus % 8);

		while (table[slot] && table[slot] != key)
			slot = (slot + 1) % TABLE;
		table[slot] = key;
	}
}

HOT void hot_digits(long n)
{
	uint64_t base = modulus % 7 + 6;
	char text[32];

	for (n /= 8; n; n--) {
		uint64_t number = random_number(), parsed = 0;
		int length = 0;

		for (; number; number /= base)
			text[length++] = (char)('0' + number % base);
		while (length--)
			parsed = parsed * base + text[length] - '0';
		sink = parsed;
	}
}

HOT int hot_is_prime(uint64_t number)
{
	for (uint64_t factor = 2; factor * factor <= number; factor++)
		if (number % factor == 0)
			return 0;
	return 1;
}

HOT void hot_primes(long n)
{
	for (n /= 16; n; n--)
		sink += hot_is_prime(random_number() & 0xffff);
}

HOT void hot_columns(long n)
{
	for (n /= SIDE * SIDE; n; n--) {
		uint64_t sum = 0, corner = random_number() % (TABLE / 2);

		for (int column = 0; column < SIDE; column++) {
			for (int row = 0; row < SIDE; row++) {
				uint64_t item = table[corner + row * 8200 + column * 8];

				sum += item * item;
				sum ^= sum >> 7;
			}
			table[corner] = sum;
		}
	}
}

HOT void hot_machine(long n)
{
	uint64_t a = 1, b = modulus;

	for (; n; n--) {
		switch (random_number() % 6) {
		case 0:
			a += b;
			break;
		case 1:
			a = ~a / b;
			break;
		case 2:
			a ^= table[(a + state) % TABLE];
			break;
		case 3:
			a = a << 3 | a >> 61;
			break;
		case 4:
			sink = a;
			break;
		default:
			a *= b;
		}
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*function)(long);
	} kernels[] = { { "sort", hot_sort },	    { "hash", hot_hash },
			{ "digits", hot_digits },   { "primes", hot_primes },
			{ "columns", hot_columns }, { "machine", hot_machine } };

	memset(table, 0, sizeof(table));
	for (size_t i = 0; argc > 2 && i < sizeof(kernels) / sizeof(*kernels); i++)
		if (!strcmp(argv[2], kernels[i].name))
			return run(argc, argv, kernels[i].function, 10000);
	return 2;
}
