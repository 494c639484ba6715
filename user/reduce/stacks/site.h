/* What the unwinder knows about each location in code: worked out once, found by its row. */
#pragma once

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

/* Opens a module's file, verified to be the one that was mapped, or gives NULL. */
typedef struct elf_file *module_opener(void *context, uint32_t module);
/* A descriptor of the same file, which stays its owner's, or -1. */
typedef int module_descriptor(void *context, uint32_t module);

struct sites {
	const struct recording *recording;
	module_opener *open;
	module_descriptor *descriptor; /* for code that is not ELF; may be NULL */
	void *context;
	struct peek *peek; /* NULL unless the processes are running here and now */
	ARRAY(struct site) by_location;
	ARRAY(struct module_code) modules;
	ARRAY(struct jit_site) jit_sites;
	GPtrArray *scanned_rules;
	/* Those of the sample in hand. */
	uint32_t pid;
	bool is_32_bit;
	uint64_t time;
	struct jit_frames *jit_frames; /* may be NULL */
};

void sites_init(struct sites *sites, const struct recording *recording, bool live,
		module_opener *open, void *context);
void sites_free(struct sites *sites);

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
