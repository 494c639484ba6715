#include "machine/calibration.h"

#include <math.h>
#include <string.h>

#include "system/rights.h"

static char *file_name(const struct recording *recording, const char *topic)
{
	g_autofree char *machine =
		g_strconcat(recording->info.host, "\n", recording->info.cpu, NULL);
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, machine, -1);
	g_autofree char *directory = rights_cache_directory("machines");

	return g_strdup_printf("%s/%.16s-%s.json", directory, digest, topic);
}

json_t *calibration_load(const struct recording *recording, const char *topic)
{
	g_autofree char *path = file_name(recording, topic);

	return json_load_file(path, 0, NULL);
}

bool calibration_save(const struct recording *recording, const char *topic, const json_t *value,
		      GError **error)
{
	g_autofree char *path = file_name(recording, topic);
	g_autofree char *text = json_dumps(value, JSON_REAL_PRECISION(4));

	return g_file_set_contents(path, text, -1, error);
}

bool skid_normalise(struct skid *skid)
{
	float sum = 0;

	skid->longest = 1;
	for (unsigned distance = 0; distance <= MOST_SKID; distance++) {
		sum += skid->chances[distance];
		if (distance && skid->chances[distance] > 0)
			skid->longest = distance;
	}
	for (unsigned distance = 0; sum > 0 && distance <= MOST_SKID; distance++)
		skid->chances[distance] /= sum;
	return sum > 0;
}

static json_t *list_of(const float *numbers, unsigned count)
{
	json_t *list = json_array();

	for (unsigned i = 0; i < count; i++)
		json_array_append_new(list, json_real(round(numbers[i] * 1e4) / 1e4));
	return list;
}

json_t *skid_to_json(const struct skid *skid)
{
	return json_pack("{sososf}", "chances", list_of(skid->chances, skid->longest + 1), "waits",
			 list_of(skid->waits, EFFORT_COUNT), "in_time", skid->in_time);
}

static void read_list(const json_t *list, float *numbers, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		numbers[i] = CLAMP(json_number_value(json_array_get(list, i)), 0, 1000);
}

bool skid_from_json(const json_t *object, struct skid *skid)
{
	*skid = (struct skid){
		.in_time = CLAMP(json_number_value(json_object_get(object, "in_time")), 0, 1)
	};
	read_list(json_object_get(object, "chances"), skid->chances, MOST_SKID + 1);
	read_list(json_object_get(object, "waits"), skid->waits, EFFORT_COUNT);
	skid->measured = skid_normalise(skid);
	return skid->measured;
}

const char *calibration_kind(const char *name, enum event_cause cause)
{
	if (cause == CAUSE_TIME)
		return "cycles";
	if (cause == CAUSE_MEMORY)
		return "cache-misses";
	return g_str_has_prefix(name, "branch-misses") ? "branch-misses" : "branches";
}

bool calibration_recall(const struct recording *recording, const char *name, enum event_cause cause,
			struct skid *skid)
{
	g_autoptr(json_t) measured = calibration_load(recording, "skid");

	return skid_from_json(json_object_get(measured, calibration_kind(name, cause)), skid) ||
	       (cause != CAUSE_TIME && skid_from_json(json_object_get(measured, "branches"), skid));
}

bool calibration_skid(struct recording *recording, uint32_t row, struct skid *skid)
{
	const struct event_type *event_type = &recording->event_types.items[row];
	const char *name = recording_text(recording, event_type->name);

	/* A timer is not a counter: its interrupt does not travel from the PMU. */
	if (event_type->unit == UNIT_NANOSECONDS)
		return false;

	json_t *used = recording->info.skid;

	if (!calibration_recall(recording, name, event_type->cause, skid))
		return skid_from_json(json_object_get(used, name), skid);
	recording->info.skid = used ?: json_object();
	json_object_set_new(recording->info.skid, name, skid_to_json(skid));
	return true;
}
