#include "collector/core_types.h"

static json_t *list_lacking(struct collection *collection, unsigned type)
{
	struct recording *recording = collection->recording;
	g_autoptr(GString) names = g_string_new(NULL);
	json_t *lacking = json_array();

	for_each(event, &collection->plan->events) {
		if (!event_is_lacking(event, type))
			continue;

		uint32_t event_type = collection_event_type(collection, event);
		const char *name =
			recording_text(recording, recording->event_types.items[event_type].name);

		json_array_append_new(lacking, json_text(name));
		g_string_append_printf(names, "%s%s", names->len ? ", " : "", name);
	}
	if (names->len)
		note_add(
			recording, "lacking",
			"Lacking on %ss, and so counted only on the others: %s. `--by core` keeps the types apart.",
			processor_here()->types[type].name, names->str);
	return lacking;
}

void core_types_describe(struct collection *collection)
{
	const struct processor *processor = processor_here();

	for (unsigned i = 0; processor->type_count > 1 && i < processor->type_count; i++) {
		json_t *cpus = json_array();

		for_each_cpu(cpu, &processor->types[i].cpus)
			json_array_append_new(cpus, json_integer(cpu));
		json_array_append_new(fact_list(collection->recording, "cores"),
				      json_pack("{sssoso}", "name", processor->types[i].name,
						"cpus", cpus, "lacking",
						list_lacking(collection, i)));
	}
}
