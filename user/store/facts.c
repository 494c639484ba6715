#include "store/facts.h"

void fact_set_text(struct recording *recording, const char *key, const char *text)
{
	if (!text)
		return;
	json_object_set_new(recording->facts, key, json_text(text));
	run_info_take_key(&recording->info, key);
}

void fact_set_number(struct recording *recording, const char *key, uint64_t number)
{
	json_object_set_new(recording->facts, key, json_integer(number));
	run_info_take_key(&recording->info, key);
}

void fact_add(struct recording *recording, const char *key, uint64_t more)
{
	fact_set_number(recording, key, fact_number(recording, key) + more);
}

const char *fact_text(const struct recording *recording, const char *key)
{
	g_autoptr(json_t) all = run_info_to_json(&recording->info);

	return g_intern_string(json_member_text(all, key));
}

uint64_t fact_number(const struct recording *recording, const char *key)
{
	g_autoptr(json_t) all = run_info_to_json(&recording->info);

	return json_integer_value(json_object_get(all, key));
}

json_t *fact_list(struct recording *recording, const char *key)
{
	if (!json_is_array(json_object_get(recording->facts, key)))
		json_object_set_new(recording->facts, key, json_array());
	return json_object_get(recording->facts, key);
}

bool note_exists(const struct recording *recording, const char *topic)
{
	for_each(note, &recording->info.notes)
		if (!strcmp(note->topic, topic))
			return true;
	return false;
}

const struct point_sum *recording_sum_points(struct recording *recording, GError **error)
{
	return recording_point_sums(recording, error);
}
