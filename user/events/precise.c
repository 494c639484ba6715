#include "events/precise.h"

#include "events/constraints.h"

enum { BEFORE_ICE_LAKE = SANDY_BRIDGE | HASWELL | SKYLAKE };
enum {
	INSTRUCTIONS = 0x00c0,
	BRANCHES = 0x00c4,
	MISPREDICTS = 0x00c5,
	ALL_KINDS_PRECISELY = 0x0400
};
/* The events that are counted at retirement, which later cores added to. */
enum { FIRST_RETIRED = 0xc0, LAST_RETIRED = 0xd4, LAST_RETIRED_LATER = 0xe4 };

uint64_t precise_code_of(enum design design, uint64_t code)
{
	bool all_kinds = (code & 0xffff) == BRANCHES || (code & 0xffff) == MISPREDICTS;

	return design & BEFORE_ICE_LAKE && all_kinds ? code | ALL_KINDS_PRECISELY : code;
}

static enum precision precision_on(enum design design, const struct encoding *encoding)
{
	uint64_t code = general_code_of(design, encoding->code);
	uint8_t event = code;

	if (design & ANY_AMD)
		return code == AMD_CYCLES ? PRECISION_TAGGED : PRECISION_EXACT;
	/* These have a stand-in, or the self-test's word. */
	if (!encoding->code || code == INTEL_CYCLES || code == INSTRUCTIONS ||
	    precise_code_of(design, code) != code ||
	    !(design & (BEFORE_ICE_LAKE | SINCE_ICE_LAKE | SMALL_CORES)))
		return PRECISION_EXACT;
	if (encoding->pebs)
		return encoding->pebs == PEBS_PRESENT ? PRECISION_EXACT
		       : design & BEFORE_ICE_LAKE     ? PRECISION_NONE
						      : PRECISION_UNPROMISED;
	if (design & BEFORE_ICE_LAKE)
		return event >= FIRST_RETIRED && event <= LAST_RETIRED ? PRECISION_EXACT
								       : PRECISION_NONE;
	return event >= FIRST_RETIRED && event <= LAST_RETIRED_LATER ? PRECISION_EXACT
								     : PRECISION_UNPROMISED;
}

enum precision precision_of(const struct event *event)
{
	const struct processor *processor = processor_here();
	enum precision found = PRECISION_EXACT;

	for (unsigned type = 0; !found && type < processor->type_count; type++)
		if (event_is_hardware(event) && !event_is_lacking(event, type))
			found = precision_on(processor->types[type].design, &event->on[type]);
	return found;
}
