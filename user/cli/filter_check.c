#include "cli/filter_check.h"

#include "base/text.h"
#include "profile/filter.h"
#include "store/facts.h"

static bool check_events(const struct filter *filter, struct recording *const *recordings,
			 unsigned count, GError **error)
{
	g_autoptr(GString) known = g_string_new(NULL);

	for (unsigned i = 0; i < count; i++) {
		for (uint32_t row = 1; row < recordings[i]->event_types.count; row++) {
			const char *name = recording_text(
				recordings[i], recordings[i]->event_types.items[row].name);

			if (patterns_match(filter->events, name))
				return true;
			if (!i)
				g_string_append_printf(known, "%s%s", row > 1 ? ", " : "", name);
		}
	}
	return fail(
		error,
		"--event %s: %s has no such event, only: %s\nRecord others with -e, waits with --off-cpu, and allocations with `sepctl heap`.",
		*filter->events, recordings[0]->path, known->str);
}

static void on_hit(void *found, const struct hit *hit)
{
	*(bool *)found = true;
}

/* If the samples cannot be read, the view itself will say so. */
static bool matches_any(const struct filter *filter, struct recording *const *recordings,
			unsigned count)
{
	bool found = false;

	for (unsigned i = 0; !found && i < count; i++)
		if (!hits_visit_points(recordings[i], filter, false, on_hit, &found, NULL))
			return true;
	return found;
}

bool filter_check(const struct filter *filter, struct recording *const *recordings, unsigned count,
		  GError **error)
{
	if (filter->events && !check_events(filter, recordings, count, error))
		return false;
	if (!filter_narrows(filter) || matches_any(filter, recordings, count))
		return true;

	const struct {
		const char *option;
		struct filter alone;
	} parts[] = {
		{ "--process", { .processes = filter->processes } },
		{ "--thread", { .threads = filter->threads } },
		{ "--module", { .modules = filter->modules } },
		{ "--function", { .functions = filter->functions } },
		{ "--mark", { .marks = filter->marks } },
		{ "--event", { .events = filter->events } },
		{ "--cpu", { .some_cpus = filter->some_cpus, .cpus = filter->cpus } },
		{ "--time", { .from = filter->from, .to = filter->to } },
	};
	const char *culprit = NULL;

	for (size_t i = 0; !culprit && i < G_N_ELEMENTS(parts); i++) {
		struct filter alone = parts[i].alone;

		alone.raw = filter->raw;
		alone.kernel_waits = filter->kernel_waits;
		alone.call_counts = filter->call_counts;
		alone.charge = filter->charge;
		if (filter_narrows(&alone) && !matches_any(&alone, recordings, count))
			culprit = parts[i].option;
	}
	note_add(recordings[0], "filter", "No sample matches %s.",
		 culprit ?: "all the filters together");
	return true;
}
