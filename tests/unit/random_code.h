/* Random bytes for tests that decode them. */
#pragma once

#include <glib.h>
#include <stdint.h>

static inline void fill_at_random(GRand *random, uint8_t *bytes, size_t size)
{
	/* Plenty of short branches, so that there is a flow of control to get lost in. */
	static const uint8_t common[] = { 0x74, 0xeb, 0xc3, 0x90, 0xff, 0xe0,
					  0xd0, 0x48, 0x8b, 0x02, 0xf4 };

	for (size_t i = 0; i < size; i++)
		bytes[i] = g_rand_boolean(random) ? g_rand_int(random)
						  : common[g_rand_int(random) % sizeof(common)];
}
