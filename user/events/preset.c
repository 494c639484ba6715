#include "events/preset.h"

#include <string.h>

#include "base/embed.h"
#include "base/text.h"

extern const struct embedded embedded_presets;

enum { MOST_PRESETS = 32 };

static json_t *section(const char *name)
{
	static json_t *data;

	if (!data)
		data = json_loadb(embedded_presets.bytes, embedded_presets.size, 0, NULL);
	return json_object_get(data, name);
}

static const char *text_in(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

bool preset_at(unsigned position, struct preset *preset)
{
	const char *name;
	json_t *data;

	json_object_foreach(section("presets"), name, data) {
		if (position--)
			continue;
		*preset = (struct preset){
			.name = name,
			.summary = text_in(data, "summary"),
			.data_addresses = json_is_true(json_object_get(data, "data_addresses")),
			.timer_will_do = json_is_true(json_object_get(data, "timer_will_do"))
		};
		return true;
	}
	return false;
}

static bool choose(const char *name, struct preset *preset, GError **error)
{
	const char *names[MOST_PRESETS + 1] = { 0 };
	int choice;

	for (unsigned i = 0; i < MOST_PRESETS && preset_at(i, preset); i++)
		names[i] = preset->name;
	return text_to_choice(name, "--preset", names, &choice, error) && preset_at(choice, preset);
}

static bool is_listed(const event_list *events, const char *name)
{
	for_each(event, events) {
		g_autofree char *base = g_strndup(event->name, strcspn(event->name, ":"));

		if (!g_strcmp0(builtin_first_name(base), name))
			return true;
	}
	return false;
}

bool preset_add_events(const char *name, struct event_catalogue *catalogue, event_list *events,
		       struct preset *preset, GError **error)
{
	const char *modifiers = strchrnul(name, ':');
	g_autofree char *bare = g_strndup(name, modifiers - name);

	if (!choose(bare, preset, error))
		return false;

	json_t *data = json_object_get(section("presets"), preset->name), *item;
	json_t *needs = json_object_get(data, "needs");
	bool possible = !needs;
	size_t i;

	json_array_foreach(json_object_get(data, "events"), i, item) {
		const char *event = json_string_value(item);
		g_autofree char *modified = g_strconcat(event, modifiers, NULL);

		if (builtin_events.find(catalogue, event, &(struct event){ 0 }) &&
		    !is_listed(events, event) &&
		    !event_list_parse_from(catalogue, events, modified, error))
			return false;
	}
	json_array_foreach(needs, i, item)
		possible |= is_listed(events, json_string_value(item));
	return possible ||
	       fail(error,
		    "this processor has no events for --preset %s that sepctl knows; try another preset, or choose from `sepctl events`",
		    preset->name);
}

const metric_list *all_metrics(void)
{
	static metric_list metrics;
	const char *name;
	json_t *data;

	if (metrics.count)
		return &metrics;
	json_object_foreach(section("metrics"), name, data)
		array_push(&metrics,
			   (struct metric){ name, text_in(data, "unit") ?: "",
					    text_in(data, "heading") ?: name,
					    text_in(data, "meaning"), text_in(data, "refines"),
					    json_number_value(json_object_get(data, "bad_above")),
					    json_number_value(json_object_get(data, "tolerance")),
					    json_is_true(json_object_get(data, "hidden")),
					    json_object_get(data, "formulas") });
	return &metrics;
}
