/* Why a name, a line or code can be missing, and what the user can do about it. */
#pragma once

#include "store/recording.h"

/* Where several explain missing lines, the first is the one that is told. */
enum lack {
	LACK_NONE,
	/* Names. */
	LACK_MAPPING,
	LACK_FILE,
	LACK_PERMISSION,
	LACK_DESCRIPTORS,
	LACK_SAME_BUILD,
	LACK_SAME_LAYOUT,
	LACK_SAME_FILE,
	LACK_IDENTITY,
	LACK_ELF,
	LACK_SYMBOLS,
	LACK_COVER,
	LACK_ANNOUNCEMENT,
	LACK_JIT_COVER,
	LACK_METHOD,
	LACK_VDSO,
	LACK_VDSO_SYMBOL,
	LACK_KERNEL_PAGE,
	LACK_GUEST,
	LACK_SAME_KERNEL,
	LACK_KERNEL_ADDRESSES,
	LACK_KERNEL_SYMBOL,
	LACK_KERNEL_MODULE,
	/* Lines. */
	LACK_SOUND_DWARF,
	LACK_OWN_DEBUG_FILE,
	LACK_KERNEL_DWARF,
	LACK_DWARF,
	LACK_WHOLE_DWARF,
	LACK_PDB,
	LACK_JIT_LINES,
	/* Inlined frames. */
	LACK_SHARED_DWARF,
	LACK_SPLIT_DWARF,
	/* Code. */
	LACK_KERNEL_TEXT,
	LACK_JIT_CODE,
	LACKS,

	FIRST_LINE_LACK = LACK_SOUND_DWARF,
	FIRST_INLINE_LACK = LACK_SHARED_DWARF,
	FIRST_CODE_LACK = LACK_KERNEL_TEXT,
};

G_STATIC_ASSERT(LACKS <= 64);

static inline uint64_t lack_bit(enum lack lack)
{
	return UINT64_C(1) << lack;
}

/* A place's reason. */
const char *lack_reason(enum lack lack);

/* What built a module, where that changes a remedy. */
enum toolchain {
	TOOLCHAIN_USUAL,
	TOOLCHAIN_GO,
	TOOLCHAIN_RUST,
	TOOLCHAIN_PACKAGE,
	TOOLCHAIN_KERNEL,
	TOOLCHAINS
};

struct module_lacks {
	uint64_t set;
	enum toolchain toolchain;
};

struct usage;

/* Replaces the notes on what the recording's names lack. `lacks` has one for each module. */
void lacks_write_notes(struct recording *recording, const struct usage *usage,
		       const struct module_lacks *lacks);
