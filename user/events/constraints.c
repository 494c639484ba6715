#include "events/constraints.h"

#define FIXED(n) COUNTER(SEP_COUNTER_FIXED(n))
#define EVENTS(first, last) 0xff, first, last
#define EXACTLY(code) 0xffff, code, code

enum { LOW = 0xf, ALL = 0xffff };

/* The first row that fits decides. An event that none fits can use any general counter. */
static const struct {
	enum design designs;
	uint16_t mask, first, last;
	uint16_t counters;
} rules[] = {
	/* clang-format off */
	{ ANY_INTEL, EVENTS(0x2e, 0x2e), ALL }, { ANY_INTEL, EVENTS(0x3c, 0x3c), ALL },
	{ OTHER_INTEL, EVENTS(0xc0, 0xc5), ALL }, { OTHER_INTEL, EVENTS(0x00, 0xff), LOW },

	{ NEHALEM, EVENTS(0x40, 0x43), 0x3 }, { NEHALEM, EVENTS(0x48, 0x48), 0x3 },
	{ NEHALEM, EVENTS(0x4c, 0x4e), 0x3 }, { NEHALEM, EVENTS(0x51, 0x53), 0x3 },
	{ NEHALEM, EVENTS(0x60, 0x60), 0x1 }, { NEHALEM, EVENTS(0x63, 0x63), 0x3 },
	{ NEHALEM, EVENTS(0xb3, 0xb3), 0x1 }, { NEHALEM, EXACTLY(0x100b), 0x8 },

	{ SANDY_BRIDGE | HASWELL | SKYLAKE, EXACTLY(0x01c0), 0x2 },
	{ SANDY_BRIDGE, EVENTS(0x48, 0x48), 0x4 }, { SANDY_BRIDGE, EXACTLY(0x02a3), 0x4 },
	{ SANDY_BRIDGE, EXACTLY(0x06a3), 0x4 }, { SANDY_BRIDGE, EVENTS(0x79, 0x9c), LOW },
	{ HASWELL | LION_COVE, EXACTLY(0x0148), 0x4 },
	{ SANDY_BRIDGE | HASWELL | LION_COVE, EXACTLY(0x08a3), 0x4 },
	{ SANDY_BRIDGE | HASWELL | LION_COVE, EXACTLY(0x0ca3), 0x4 },
	{ SANDY_BRIDGE | HASWELL, EVENTS(0xa3, 0xa3), LOW },
	{ SANDY_BRIDGE | HASWELL, EVENTS(0xcd, 0xcd), 0x8 },
	{ SKYLAKE, EVENTS(0xc6, 0xc6), LOW }, { SKYLAKE, EVENTS(0xcd, 0xcd), LOW },
	{ SKYLAKE, EVENTS(0xb7, 0xb7), LOW }, { SKYLAKE, EVENTS(0xbb, 0xbb), LOW },
	{ SKYLAKE, EXACTLY(0x14a3), LOW },
	{ SANDY_BRIDGE | SINCE_HASWELL, EVENTS(0xd0, 0xdf), LOW },

	{ ICE_LAKE, EVENTS(0x03, 0x0a), LOW }, { ICE_LAKE, EVENTS(0x1f, 0x28), LOW },
	{ ICE_LAKE, EVENTS(0x32, 0x32), LOW }, { ICE_LAKE, EVENTS(0x48, 0x56), LOW },
	{ ICE_LAKE, EVENTS(0x60, 0x8b), LOW }, { ICE_LAKE, EXACTLY(0x04a3), ALL },
	{ ICE_LAKE, EXACTLY(0x10a3), ALL }, { ICE_LAKE, EXACTLY(0x14a3), ALL },
	{ ICE_LAKE, EVENTS(0xa3, 0xa3), LOW }, { ICE_LAKE, EVENTS(0xa8, 0xb0), LOW },
	{ ICE_LAKE, EVENTS(0xb7, 0xbd), LOW }, { ICE_LAKE, EVENTS(0xe0, 0xe6), LOW },
	{ ICE_LAKE, EVENTS(0xef, 0xf4), LOW },

	{ COVES, EXACTLY(0x04a4), 0x1 }, { COVES, EXACTLY(0x08a4), 0x1 },
	{ GOLDEN_COVE, EVENTS(0x01, 0x8f), LOW }, { GOLDEN_COVE, EXACTLY(0x01a3), LOW },
	{ GOLDEN_COVE, EXACTLY(0x02a3), LOW }, { GOLDEN_COVE, EXACTLY(0x08a3), LOW },
	{ GOLDEN_COVE, EXACTLY(0x05a3), LOW }, { GOLDEN_COVE, EXACTLY(0x06a3), LOW },
	{ GOLDEN_COVE, EXACTLY(0x0ca3), LOW }, { GOLDEN_COVE, EXACTLY(0x01cd), 0xfe },
	{ GOLDEN_COVE, EXACTLY(0x02cd), 0x1 }, { GOLDEN_COVE, EVENTS(0xce, 0xce), 0x1 },

	{ LION_COVE, EVENTS(0x20, 0x20), LOW }, { LION_COVE, EVENTS(0x2a, 0x2b), LOW },
	{ LION_COVE, EXACTLY(0x0175), 0x4 }, { LION_COVE, EXACTLY(0x10a4), 0x8 },
	{ LION_COVE, EXACTLY(0x01b1), 0x8 }, { LION_COVE, EXACTLY(0x01cd), 0x3fc },
	{ LION_COVE, EXACTLY(0x02cd), 0x3 }, { LION_COVE, EXACTLY(0x00e0), LOW },

	{ SMALL_CORES, EXACTLY(0x05d0), 0x3 }, { GRACEMONT, EXACTLY(0x06d0), LOW },

	/* Narrower than they need be: each unit of this core has its own three counters. */
	{ BULLDOZER, EVENTS(0x00, 0x1f), 0x8 }, { BULLDOZER, EVENTS(0x2e, 0x2e), 0x1 },
	{ BULLDOZER, EVENTS(0x20, 0xdf), 0x7 },
	/* clang-format on */
};

/* Fixed counter n counts the same as these. The clock of counter 2 has no general twin. */
static const struct {
	enum design designs;
	uint16_t code;
} twins[] = { { ANY_INTEL, 0x00c0 },	  { ANY_INTEL, 0x003c },     { 0 },
	      { SINCE_ICE_LAKE, 0x01a4 }, { SINCE_SKYMONT, 0x0073 }, { SINCE_SKYMONT, 0x019c },
	      { SINCE_SKYMONT, 0x02c2 } };

static bool is_fixed_code(enum design design, uint64_t code)
{
	return design & ANY_INTEL && !(code & 0xff);
}

uint64_t general_code_of(enum design design, uint64_t code)
{
	unsigned fixed = (code >> 8 & 0xff) - 1;

	if (!is_fixed_code(design, code))
		return code;
	return fixed < G_N_ELEMENTS(twins) && twins[fixed].designs & design
		       ? (code & ~UINT64_C(0xffff)) | twins[fixed].code
		       : 0;
}

static uint64_t general_counters_for(enum design design, uint64_t code)
{
	if (!code)
		return 0;
	if (needs_counter_pair(design, code))
		return 0x55555555;
	for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
		if (rules[i].designs & design && (code & rules[i].mask) >= rules[i].first &&
		    (code & rules[i].mask) <= rules[i].last)
			return rules[i].counters;
	return GENERAL_COUNTERS;
}

uint64_t counters_for(enum design design, const struct encoding *encoding)
{
	uint64_t code = encoding->code, general = general_code_of(design, code);
	uint64_t counters = general_counters_for(design, general);

	if (design & ANY_INTEL && code_is_metric(code))
		return COUNTER(SEP_COUNTER_METRIC(code >> 8 & 7));
	/* Where a rule and a file disagree outright, the file knows more. */
	if (encoding->counters)
		counters = design != OTHER_INTEL && counters & encoding->counters
				   ? counters & encoding->counters
				   : encoding->counters;
	for (unsigned n = 0; n < G_N_ELEMENTS(twins); n++)
		if ((design & ANY_INTEL && code == FIXED_CODE(n)) ||
		    (twins[n].designs & design && code == twins[n].code))
			counters |= FIXED(n);
	return counters;
}

bool needs_counter_pair(enum design design, uint64_t code)
{
	return design & ANY_ZEN && (code & UINT64_C(0xf000000ff)) == 0x03;
}

uint64_t offcore_code(enum design design, uint64_t code, unsigned which)
{
	static const uint16_t coves[] = { 0x012a, 0x012b }, small[] = { 0x01b7, 0x02b7 },
			      others[] = { 0x01b7, 0x01bb };
	bool like_coves = design == OTHER_INTEL && (code & 0xfe) == 0x2a;
	bool like_small = design == OTHER_INTEL && (code & 0xffff) != 0x01bb;
	const uint16_t *codes = design & COVES || like_coves	     ? coves
				: design & SMALL_CORES || like_small ? small
								     : others;

	return (code & ~UINT64_C(0xffff)) | codes[which];
}

enum extra_register extra_register_of(enum design design, const struct encoding *encoding)
{
	uint64_t code = encoding->code;
	uint16_t event = code;

	if (encoding->extra_register)
		return encoding->extra_register;
	/* On an unknown core the codes below are guesses, which yield to a file. */
	if (design == OTHER_INTEL && encoding->filed && !encoding->extra)
		return EXTRA_NONE;
	if (design & ANY_AMD)
		return EXTRA_NONE;
	if (code == offcore_code(design, code, 0) || code == offcore_code(design, code, 1))
		return EXTRA_OFFCORE;
	if (event == (design & SMALL_CORES ? 0x05d0 : design == NEHALEM ? 0x100b : 0x01cd))
		return EXTRA_LOAD_LATENCY;
	if ((design & (SKYLAKE | SINCE_ICE_LAKE | OTHER_INTEL) && (event & 0xff) == 0xc6) ||
	    (design & COVES && (event == 0x40ad || event == 0x04c2)))
		return EXTRA_FRONTEND;
	return EXTRA_NONE;
}

uint64_t companion_of(enum design design, uint64_t code)
{
	return design == GOLDEN_COVE && (code & 0xffff) == 0x01cd ? 0x8203 : 0;
}
