#include "profile/filter.h"

#include <stdio.h>

#include "base/name.h"
#include "store/facts.h"

enum { UNDECIDED, FAILS, PASSES };

bool patterns_match(char *const *patterns, const char *name)
{
	for (char *const *pattern = patterns; pattern && *pattern; pattern++)
		if (name_matches(*pattern, name))
			return true;
	return !patterns;
}

void functions_choose(const struct recording *recording, const char *typed, bool *chosen)
{
	g_autofree uint8_t *fits = g_malloc0(recording->strings.texts.count);
	enum name_fit best = NAME_FITS_AS_VARIANT;

	for_each(function, &recording->names.functions) {
		fits[function->name] = name_fit(typed, recording_text(recording, function->name));
		best = MAX(best, fits[function->name]);
	}
	for_each(body, &recording->names.bodies)
		if (body->symbol && name_matches(typed, recording_text(recording, body->symbol)))
			best = fits[body->symbol] = NAME_FITS;
	for (uint32_t string = 0; string < recording->strings.texts.count; string++)
		chosen[string] |= name_fits_best(fits[string], best);
}

static bool name_or_id_matches(char *const *patterns, const char *name, uint32_t id)
{
	char digits[16];

	snprintf(digits, sizeof(digits), "%u", id);
	return patterns_match(patterns, name) || patterns_match(patterns, digits);
}

uint32_t *thread_names(const struct recording *recording)
{
	uint32_t *names = g_new(uint32_t, recording->threads.count);
	TABLE(struct thread) latest = { 0 };

	for (uint32_t row = recording->threads.count; row-- > 0;) {
		uint32_t found = table_intern_key(&latest, &recording->threads.items[row],
						  offsetof(struct thread, name));

		names[row] = latest.items[found].name;
	}
	table_free(&latest);
	return names;
}

static bool thread_passes(const struct sieve *sieve, uint32_t row)
{
	const struct recording *recording = sieve->recording;
	const struct thread *thread = &recording->threads.items[row];
	const struct process *process = &recording->processes.items[thread->process];

	return name_or_id_matches(sieve->filter->threads,
				  recording_text(recording, sieve->thread_names[row]),
				  thread->tid) &&
	       name_or_id_matches(sieve->filter->processes,
				  recording_text(recording, process->name), process->pid);
}

bool place_is_chosen(const struct names *names, const struct place *place, const bool *chosen)
{
	for (uint32_t at = place->scope; at; at = names->scopes.items[at].inlined_at)
		if (chosen[names->functions.items[names->scopes.items[at].function].name])
			return true;
	return chosen[names->bodies.items[place->body].symbol];
}

static bool stand_in_passes(const struct sieve *sieve, const struct place *place, const char *path)
{
	const struct names *names = &sieve->recording->names;
	const struct function *function =
		&names->functions.items[names->bodies.items[place->body].function];
	g_autofree char *stand_in =
		place->body && !function->name ? name_stand_in(path, function->line) : NULL;

	return stand_in && patterns_match(sieve->filter->functions, stand_in);
}

static bool location_passes(const struct sieve *sieve, uint32_t row)
{
	const struct recording *recording = sieve->recording;
	const struct place *place = &recording->names.places.items[row];
	const char *path = recording_text(recording, recording->modules.items[place->module].path);

	return (patterns_match(sieve->filter->modules, path) ||
		patterns_match(sieve->filter->modules, basename(path))) &&
	       (!sieve->functions || place_is_chosen(&recording->names, place, sieve->functions) ||
		stand_in_passes(sieve, place, path));
}

static bool mark_passes(const struct sieve *sieve, uint32_t mark)
{
	return patterns_match(sieve->filter->marks, recording_text(sieve->recording, mark));
}

uint32_t filter_main_event_type(const struct filter *filter, const struct recording *recording)
{
	for_each(event_type, &recording->event_types)
		if (event_type->kind == KIND_HEAP || event_type->kind == KIND_WALL_CLOCK)
			return filter->events || filter->call_counts
				       ? 0
				       : event_type - recording->event_types.items;
	return 0;
}

bool filter_wants_event_type(const struct filter *filter, const struct recording *recording,
			     uint32_t row)
{
	const struct event_type *event_type = &recording->event_types.items[row];
	bool is_count = event_type->kind == KIND_CALLS;

	if (filter->call_counts ? !is_count : is_count && !filter->events)
		return false;
	return patterns_match(filter->events, recording_text(recording, event_type->name));
}

static bool event_type_passes(const struct sieve *sieve, uint32_t row)
{
	return filter_wants_event_type(sieve->filter, sieve->recording, row);
}

bool filter_narrows(const struct filter *filter)
{
	return filter->processes || filter->threads || filter->modules || filter->functions ||
	       filter->marks || filter->events || filter->some_cpus || filter->from || filter->to;
}

bool hits_have_cpus(const struct recording *recording)
{
	return strcmp(fact_text(recording, "source"), "heap") && !fact_number(recording, "no_cpu");
}

void sieve_init(struct sieve *sieve, const struct recording *recording, const struct filter *filter)
{
	*sieve = (struct sieve){
		recording,
		filter,
		.passes_all = !filter_narrows(filter),
		.thread_names = thread_names(recording),
		.threads = g_malloc0(recording->threads.count),
		.locations = g_malloc0(recording->locations.count),
		.marks = g_malloc0(recording->strings.texts.count),
		.event_types = g_malloc0(recording->event_types.count),
	};
	if (filter->functions)
		sieve->functions = g_new0(bool, recording->strings.texts.count);
	for (char **typed = filter->functions; typed && *typed; typed++)
		functions_choose(recording, *typed, sieve->functions);
	for (uint32_t row = 1; row < recording->event_types.count; row++)
		sieve->passes_all &= event_type_passes(sieve, row);
}

void sieve_free(struct sieve *sieve)
{
	g_free(sieve->thread_names);
	g_free(sieve->functions);
	g_free(sieve->threads);
	g_free(sieve->locations);
	g_free(sieve->marks);
	g_free(sieve->event_types);
}

static bool decide(const struct sieve *sieve, uint8_t *decisions, uint32_t row,
		   bool (*passes)(const struct sieve *sieve, uint32_t row))
{
	if (decisions[row] == UNDECIDED)
		decisions[row] = passes(sieve, row) ? PASSES : FAILS;
	return decisions[row] == PASSES;
}

bool sieve_passes(struct sieve *sieve, const struct hit *hit)
{
	const struct filter *filter = sieve->filter;
	const struct sample *sample = &hit->sample;

	return sample->time >= filter->from && (!filter->to || sample->time < filter->to) &&
	       (!filter->some_cpus || cpus_has(&filter->cpus, sample->cpu)) &&
	       decide(sieve, sieve->threads, sample->thread, thread_passes) &&
	       decide(sieve, sieve->locations, hit->location, location_passes) &&
	       decide(sieve, sieve->marks, sample->mark, mark_passes) &&
	       decide(sieve, sieve->event_types, hit->event_type, event_type_passes);
}
