/* What the unwinder knows about each location in code: worked out once, found by its row. */
#pragma once

#include "reduce/locate.h"
#include "reduce/stacks/peek.h"
#include "store/recording.h"
#include "unwind/cfi.h"
#include "unwind/jit_frames.h"

enum {
	SITE_SCANNED = 1 << 0, /* no ELF table covers it: any rule is from a jitdump or the code */
	SITE_POPS_ARGUMENTS = 1 << 1, /* as in struct scanned_frame */
	SITE_NO_CALL = 1 << 2, /* a return address with no call before it */
	SITE_NO_FILE = 1 << 3, /* its file cannot be had */
	SITE_IN_PROLOGUE = 1 << 4, /* %rbp is pushed, but still the caller's */
	SITE_NO_CODE = 1 << 5, /* JIT code that could not be read, and has no table */
	SITE_RETURNS = 1 << 6, /* the instruction is `ret` */
	SITE_ENDS_THREAD = 1 << 7,
	SITE_END_KNOWN = 1 << 8, /* SITE_ENDS_THREAD has been worked out */
	SITE_GO = 1 << 9,
	SITE_GENERATED = 1 << 10, /* by a runtime: JIT code, or an assembly's precompiled code */
	SITE_KEEPS_FRAME_POINTER = 1 << 11, /* though no rule says so */
	SITE_AFTER_SYSTEM_CALL = 1 << 12,
};

struct site {
	const struct cfi_rule *rule; /* NULL until it has been worked out */
	uint16_t flags;
	uint16_t call_length; /* if the instruction is a call */
	uint32_t jit; /* its row in `jit_sites`, if it is in JIT code */
};

struct sites {
	const struct recording *recording;
	struct locator *locator;
	struct peek *peek; /* NULL unless the processes are running here and now */
	ARRAY(struct site) by_location;
	ARRAY(struct module_code) modules;
	ARRAY(struct jit_site) jit_sites;
	GPtrArray *scanned_rules;
	/* A copy on another thread uses only what is known, and says when that was not enough. */
	bool is_copy, fell_short;
	/* Those of the sample in hand. */
	uint32_t pid;
	bool is_32_bit;
	uint64_t time;
	struct program *program;
};

void sites_init(struct sites *sites, struct locator *locator);
void sites_free(struct sites *sites);

/* The location of an address in the sample's process, or 0 unless it is in code. */
uint32_t sites_locate(struct sites *sites, uint64_t address, uint16_t flags);

struct site sites_work_out(struct sites *sites, uint32_t row);

static inline struct site sites_at(struct sites *sites, uint32_t location)
{
	if (location < sites->by_location.count) {
		struct site site = sites->by_location.items[location];

		if (site.rule && !site.jit)
			return site;
	}
	return sites_work_out(sites, location);
}

/* The code from a location on. Returns how many of the wanted bytes it had. */
size_t sites_read_code(struct sites *sites, uint32_t location, uint8_t *bytes, size_t size);

/* Whether a location is known to lie outside the function that was called at `entry`. */
bool sites_left_function(struct sites *sites, uint32_t entry, uint32_t location);

/* Whether a return location is in the C library's caller of main or of a thread's function. */
bool sites_ends_thread(struct sites *sites, uint32_t location);
