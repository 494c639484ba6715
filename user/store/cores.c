#include "store/cores.h"

enum { MOST_TYPES = 32 };

static uint32_t types_listing(const struct recording *recording, const char *key, json_t *wanted)
{
	json_t *type, *item;
	uint32_t types = 0;
	size_t i, n;

	json_array_foreach(json_object_get(recording->facts, "cores"), i, type)
		json_array_foreach(json_object_get(type, key), n, item)
			if (i < MOST_TYPES && json_equal(item, wanted))
				types |= 1U << i;
	json_decref(wanted);
	return types;
}

unsigned cores_type_of(const struct recording *recording, uint32_t cpu)
{
	return __builtin_ctz(types_listing(recording, "cpus", json_integer(cpu)) ?: 1);
}

const char *cores_name(const struct recording *recording, unsigned type)
{
	return json_member_text(json_array_get(json_object_get(recording->facts, "cores"), type),
				"name");
}

uint32_t cores_lacking(const struct recording *recording, const char *event_type)
{
	return types_listing(recording, "lacking", json_text(event_type));
}
