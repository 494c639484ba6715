/* Work whose cost is in proportion to its argument, under a name of its own. */
#pragma once

#define WORK(name)                                                 \
	__attribute__((noinline)) void name(long rounds)           \
	{                                                          \
		for (unsigned long x = 3; rounds > 0; rounds--)    \
			__asm__ volatile("imul %0, %0" : "+r"(x)); \
		__asm__ volatile("" : : "r"(#name));               \
	}
