#pragma once

/* Stops the compiler from removing an allocation, or making it a tail call. */
#define KEEP(call)                                                \
	({                                                        \
		void *block_ = (call);                            \
		__asm__ volatile("" : "+r"(block_) : : "memory"); \
		block_;                                           \
	})

#ifdef __cplusplus
#define SITE extern "C" __attribute__((noipa))
#else
#define SITE __attribute__((noipa))
#endif
