/* Why a name, a line or code can be missing, and what the user can do about it. */
#pragma once

#include "store/recording.h"

/* Where several explain missing lines, the first is the one that is told. */
enum reason {
	REASON_NONE,
	/* Names. */
	REASON_NO_MAPPING,
	REASON_FILE_GONE,
	REASON_UNREADABLE,
	REASON_TOO_MANY_FILES,
	REASON_OTHER_BUILD,
	REASON_OTHER_LAYOUT,
	REASON_FILE_CHANGED,
	REASON_NO_IDENTITY,
	REASON_NOT_ELF,
	REASON_STRIPPED,
	REASON_NO_SYMBOL,
	REASON_UNANNOUNCED,
	REASON_PART_UNANNOUNCED,
	REASON_NO_METHOD,
	REASON_OTHER_VDSO,
	REASON_NO_VDSO_SYMBOL,
	REASON_KERNEL_PAGE,
	REASON_GUEST,
	REASON_OTHER_KERNEL,
	REASON_KERNEL_HIDDEN,
	REASON_NO_KERNEL_SYMBOL,
	REASON_NO_KERNEL_MODULE,
	/* Lines. */
	REASON_DAMAGED_DWARF,
	REASON_OTHER_DEBUG_FILE,
	REASON_NO_KERNEL_DWARF,
	REASON_NO_DWARF,
	REASON_PARTIAL_DWARF,
	REASON_NO_PDB,
	REASON_NO_JIT_LINES,
	/* Inlined frames. */
	REASON_NO_SHARED_DWARF,
	REASON_NO_SPLIT_DWARF,
	/* Code. */
	REASON_NO_KERNEL_TEXT,
	REASON_NO_JIT_CODE,
	REASONS,

	FIRST_LINE_REASON = REASON_DAMAGED_DWARF,
	FIRST_INLINE_REASON = REASON_NO_SHARED_DWARF,
	FIRST_CODE_REASON = REASON_NO_KERNEL_TEXT,
};

G_STATIC_ASSERT(REASONS <= 64);

static inline uint64_t reason_bit(enum reason reason)
{
	return UINT64_C(1) << reason;
}

/* The words for it, as a place stores them. */
const char *reason_text(enum reason reason);

/* What built a module, where that changes a remedy. */
enum toolchain {
	TOOLCHAIN_USUAL,
	TOOLCHAIN_GO,
	TOOLCHAIN_RUST,
	TOOLCHAIN_PACKAGE,
	TOOLCHAIN_KERNEL,
	TOOLCHAINS
};

struct module_reasons {
	uint64_t set;
	enum toolchain toolchain;
};

/* How much each location matters: what to keep code for, and what is worth a note. */
struct location_usage {
	uint64_t samples; /* that fell on it */
	uint64_t beneath; /* whose stacks pass through it */
	bool blamed;
};

struct usage {
	struct location_usage *locations;
	uint32_t count;
	uint64_t samples;
};

/* Replaces the notes on missing names, lines and code. `reasons` has one for each module. */
void reasons_write_notes(struct recording *recording, const struct usage *usage,
			 const struct module_reasons *reasons);
