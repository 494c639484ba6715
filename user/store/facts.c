#include "store/facts.h"

json_t *json_text(const char *bytes)
{
	g_autofree char *valid = g_utf8_make_valid(bytes, -1);

	return json_string_nocheck(valid);
}

void fact_set_text(struct recording *recording, const char *key, const char *text)
{
	if (text)
		json_object_set_new(recording->facts, key, json_text(text));
}

void fact_set_number(struct recording *recording, const char *key, uint64_t number)
{
	json_object_set_new(recording->facts, key, json_integer(number));
}

void fact_add(struct recording *recording, const char *key, uint64_t more)
{
	fact_set_number(recording, key, fact_number(recording, key) + more);
}

const char *json_member_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

const char *fact_text(const struct recording *recording, const char *key)
{
	return json_member_text(recording->facts, key);
}

uint64_t fact_number(const struct recording *recording, const char *key)
{
	return json_integer_value(json_object_get(recording->facts, key));
}

json_t *fact_list(struct recording *recording, const char *key)
{
	if (!json_is_array(json_object_get(recording->facts, key)))
		json_object_set_new(recording->facts, key, json_array());
	return json_object_get(recording->facts, key);
}

void json_array_add_once(json_t *array, json_t *item)
{
	for (size_t i = 0; i < json_array_size(array); i++)
		if (json_equal(json_array_get(array, i), item))
			return;
	json_array_append(array, item);
}

void note_add(struct recording *recording, const char *topic, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	g_autoptr(json_t) note = json_pack("{ssso}", "topic", topic, "text", json_text(text));

	json_array_add_once(fact_list(recording, "notes"), note);
}

bool note_exists(const struct recording *recording, const char *topic)
{
	json_t *note;
	size_t i;

	json_array_foreach(json_object_get(recording->facts, "notes"), i, note)
		if (!strcmp(json_member_text(note, "topic"), topic))
			return true;
	return false;
}

void notes_remove(struct recording *recording, const char *topic)
{
	json_t *notes = fact_list(recording, "notes");

	for (size_t i = json_array_size(notes); i-- > 0;)
		if (!strcmp(json_member_text(json_array_get(notes, i), "topic"), topic))
			json_array_remove(notes, i);
}
