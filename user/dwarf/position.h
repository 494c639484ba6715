/* Where code came from in the source, as DWARF or a runtime tells it. */
#pragma once

#include <stdint.h>

/* One level of an instruction's place in the source. Its strings last as long as their owner. */
struct position {
	const char *function; /* ready to show; NULL for the function that holds the code */
	const char *file;
	uint32_t line;
	uint32_t flags; /* as in struct scope */
	const char *md5; /* of `file`, in hex, if the compiler gave it */
	const char *declared_file; /* where the function is declared, if that is known */
	uint32_t declared_line;
};

enum { MOST_INLINE_DEPTH = 128 };
