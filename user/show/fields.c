#include "show/fields.h"

#include <inttypes.h>

static enum field_form form_of(enum key key)
{
	switch (key) {
	case KEY_MODULE:
	case KEY_FILE:
	case KEY_MAPPING:
		return FORM_PATH;
	case KEY_PID:
	case KEY_CPU:
	case KEY_LINE:
		return FORM_NUMBER;
	case KEY_ADDRESS:
		return FORM_ADDRESS;
	case KEY_STACK:
		return FORM_STACK;
	default:
		return FORM_TEXT;
	}
}

struct report_fields fields_of(const struct grouping *grouping)
{
	struct report_fields fields = { 0 };
	bool has_module = grouping_find(grouping, KEY_MODULE) >= 0;

	for (unsigned n = 0; n < grouping->key_count; n++) {
		enum key key = grouping->keys[n];

		if (key == KEY_LINE && grouping_find(grouping, KEY_FILE) < 0)
			fields.items[fields.count++] =
				(struct report_field){ "file", FORM_PATH, n, true };
		fields.items[fields.count++] =
			(struct report_field){ key_names[key], form_of(key), n };
		if (key == KEY_THREAD)
			fields.items[fields.count++] =
				(struct report_field){ "tid", FORM_NUMBER, n };
		if (key == KEY_WAKER)
			fields.items[fields.count++] =
				(struct report_field){ "waker_tid", FORM_NUMBER, n };
		if (!has_module &&
		    (key == KEY_FUNCTION || key == KEY_INLINED || key == KEY_ADDRESS)) {
			fields.items[fields.count++] =
				(struct report_field){ "module", FORM_PATH, n, true };
			has_module = true;
		}
	}
	return fields;
}

const struct value *field_value(const struct groups *groups, uint32_t row,
				const struct report_field *field)
{
	const struct value *value = groups_value(groups, row, field->key);

	return field->of_owner ? &groups->dictionary.values.items[value->owner] : value;
}

const struct value **stack_frames(const struct dictionary *dictionary, const struct value *stack)
{
	const struct value **frames = g_new0(const struct value *, stack->number + 1);

	for (; stack->number; stack = &dictionary->values.items[stack->owner])
		frames[stack->number - 1] = stack;
	return frames;
}

/* A frame's name; for one without, its module in brackets. */
static void frame_append(GString *out, const struct dictionary *dictionary,
			 const struct value *frame)
{
	const char *text = pool_text(&dictionary->strings, frame->text);

	if (frame->known & VALUE_HAS_TEXT || *text == '[')
		g_string_append(out, text);
	else
		g_string_append_printf(out, "[%s]", *text ? basename(text) : "unknown");
}

void field_append(GString *out, const struct dictionary *dictionary, const struct value *value,
		  enum field_form form)
{
	if (form == FORM_STACK) {
		g_autofree const struct value **frames = stack_frames(dictionary, value);

		for (const struct value **frame = frames; *frame; frame++) {
			if (frame != frames)
				g_string_append_c(out, ';');
			frame_append(out, dictionary, *frame);
		}
	} else if (form == FORM_TEXT || form == FORM_PATH) {
		g_string_append(out, pool_text(&dictionary->strings, value->text));
	} else if (value->known & VALUE_HAS_NUMBER) {
		g_string_append_printf(out, form == FORM_ADDRESS ? "0x%" PRIx64 : "%" PRIu64,
				       value->number);
	}
}
