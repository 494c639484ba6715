/* The fields in which a report shows its keys: `line` brings `file`, `thread` brings `tid`. */
#pragma once

#include "analyse/group.h"

enum field_form { FORM_TEXT, FORM_PATH, FORM_NUMBER, FORM_ADDRESS, FORM_STACK };

struct report_field {
	const char *name;
	enum field_form form;
	unsigned key; /* its position in the grouping */
	bool of_owner;
};

struct report_fields {
	struct report_field items[2 * MOST_KEYS];
	unsigned count;
};

#define for_each_field(field, fields)                            \
	for (const struct report_field *field = (fields)->items; \
	     field < (fields)->items + (fields)->count; field++)

struct report_fields fields_of(const struct grouping *grouping);
const struct value *field_value(const struct groups *groups, uint32_t row,
				const struct report_field *field);

/* Appends the value as plain text, and nothing if it is unknown. A stack's frames are joined by
 * ";". */
void field_append(GString *out, const struct dictionary *dictionary, const struct value *value,
		  enum field_form form);

/* A stack's frames, outermost first. The caller frees the array. */
const struct value **stack_frames(const struct dictionary *dictionary, const struct value *stack);
