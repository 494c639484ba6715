#include "profile/filter.h"

#include <stdio.h>

#include "base/name.h"
#include "profile/frames.h"
#include "profile/identity.h"

enum { UNDECIDED, FAILS, PASSES };

bool patterns_match(char *const *patterns, const char *name)
{
	for (char *const *pattern = patterns; pattern && *pattern; pattern++)
		if (name_matches(*pattern, name))
			return true;
	return !patterns;
}

bool *choice_new(const struct recording *recording)
{
	return g_new0(bool,
		      (size_t)recording->names.functions.count + recording->strings.texts.count);
}

void functions_choose(const struct recording *recording, const char *typed, bool *chosen)
{
	uint32_t functions = recording->names.functions.count;
	size_t count = (size_t)functions + recording->strings.texts.count;
	g_autofree uint8_t *fits = g_malloc0(count);
	enum name_fit best = NAME_FITS_AS_VARIANT;

	for (uint32_t row = 0; row < functions; row++) {
		struct full_name full = function_full_name(recording, row);

		fits[row] = function_fit(typed, &full);
		best = MAX(best, fits[row]);
	}
	for_each(body, &recording->names.bodies)
		if (body->symbol && name_matches(typed, recording_text(recording, body->symbol)))
			best = fits[functions + body->symbol] = NAME_FITS;
	for (size_t n = 0; n < count; n++)
		chosen[n] |= name_fits_best(fits[n], best);
}

static bool name_or_id_matches(char *const *patterns, const char *name, uint32_t id)
{
	char digits[16];
	/* "postgres" also chooses "postgres: checkpointer". */
	g_autofree char *program = g_strndup(name, strcspn(name, ":"));

	snprintf(digits, sizeof(digits), "%u", id);
	return patterns_match(patterns, name) || patterns_match(patterns, digits) ||
	       (g_str_has_prefix(name + strlen(program), ": ") &&
		patterns_match(patterns, program));
}

static bool is_in_zoom(const char *zoomed, const char *name)
{
	return !zoomed || !strcmp(zoomed, name);
}

static bool thread_passes(const struct selection *selection, uint32_t row)
{
	const struct recording *recording = selection->recording;
	const struct thread *thread = &recording->threads.items[row];
	const struct process *process = &recording->processes.items[thread->process];
	const struct filter *filter = selection->filter;
	const char *name = recording_text(recording, selection->run->thread_names[row]);
	const char *title =
		recording_text(recording, selection->run->process_titles[thread->process]);

	return name_or_id_matches(filter->threads, name, thread->tid) &&
	       name_or_id_matches(filter->processes, title, process->pid) &&
	       is_in_zoom(filter->zoom.process, title) && is_in_zoom(filter->zoom.thread, name) &&
	       (!filter->zoom.thread || thread->tid == filter->zoom.tid);
}

bool location_is_chosen(const struct recording *recording, uint32_t location, uint32_t scope,
			const bool *chosen)
{
	const struct names *names = &recording->names;
	struct frame frames[MOST_INLINE_DEPTH];

	for (unsigned n = frames_from(recording, location, scope, frames); n--;)
		if (chosen[frames[n].function])
			return true;
	return body_is_chosen(names, names->places.items[location].body, chosen);
}

static bool stand_in_passes(const struct selection *selection, const struct place *place,
			    const char *path)
{
	const struct names *names = &selection->recording->names;
	const struct function *function =
		&names->functions.items[names->bodies.items[place->body].function];
	g_autofree char *stand_in =
		place->body && !function->name ? name_stand_in(path, function->line) : NULL;

	return stand_in && patterns_match(selection->filter->functions, stand_in);
}

static bool location_passes(const struct selection *selection, const struct hit *hit)
{
	const struct recording *recording = selection->recording;
	const struct place *place = &recording->names.places.items[hit->location];
	const char *path = recording_text(recording, recording->modules.items[place->module].path);

	return (patterns_match(selection->filter->modules, path) ||
		patterns_match(selection->filter->modules, basename(path))) &&
	       is_in_zoom(selection->filter->zoom.module, path) &&
	       (!selection->functions ||
		location_is_chosen(recording, hit->location, hit_scope(recording, hit),
				   selection->functions) ||
		stand_in_passes(selection, place, path));
}

static bool mark_passes(const struct selection *selection, uint32_t mark)
{
	return patterns_match(selection->filter->marks, recording_text(selection->recording, mark));
}

static bool benchmark_passes(const struct selection *selection, uint32_t name)
{
	return !selection->filter->benchmarks ||
	       (name && patterns_match(selection->filter->benchmarks,
				       recording_text(selection->recording, name)));
}

uint32_t event_type_of_kind(const struct recording *recording, enum event_kind kind)
{
	for (uint32_t row = 1; row < recording->event_types.count; row++)
		if (recording->event_types.items[row].kind == kind)
			return row;
	return 0;
}

uint32_t filter_main_event_type(const struct filter *filter, const struct recording *recording)
{
	if (filter->events || filter->call_counts)
		return 0;
	return event_type_of_kind(recording, KIND_HEAP)
		       ?: event_type_of_kind(recording, KIND_WALL_CLOCK);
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

static bool event_type_passes(const struct selection *selection, uint32_t row)
{
	return filter_wants_event_type(selection->filter, selection->recording, row);
}

bool filter_narrows(const struct filter *filter)
{
	return filter->processes || filter->threads || filter->modules || filter->functions ||
	       filter->marks || filter->benchmarks || filter->events || filter->some_cpus ||
	       filter->from || filter->to || filter->zoom.process || filter->zoom.thread ||
	       filter->zoom.module || filter->idle == IDLE_ONLY;
}

bool hits_have_cpus(const struct recording *recording)
{
	return recording->info.source != RUN_HEAP && !recording->info.no_cpu;
}

static void find_mark(void *found, const struct sample *samples, size_t count)
{
	for (size_t i = 0; i < count; i++)
		*(bool *)found |= samples[i].mark != 0;
}

bool hits_have_marks(const struct recording *recording)
{
	bool found = false;

	return !recording_scan_totals(recording, find_mark, &found, NULL) || found;
}

void selection_init(struct selection *selection, const struct run *run, const struct filter *filter)
{
	const struct recording *recording = run->recording;

	*selection = (struct selection){
		.run = run,
		.recording = recording,
		.filter = filter,
		.passes_all = !filter_narrows(filter),

		.threads = g_malloc0(recording->threads.count),
		.locations = g_malloc0(recording->locations.count),
		.marks = g_malloc0(recording->strings.texts.count),
		.benchmarks = g_malloc0(recording->strings.texts.count),
		.event_types = g_malloc0(recording->event_types.count),
	};
	if (filter->functions)
		selection->functions = choice_new(recording);
	for (char **typed = filter->functions; typed && *typed; typed++)
		functions_choose(recording, *typed, selection->functions);
	for (uint32_t row = 1; row < recording->event_types.count; row++)
		selection->passes_all &= event_type_passes(selection, row);
}

void selection_free(struct selection *selection)
{
	g_free(selection->functions);
	g_free(selection->threads);
	g_free(selection->locations);
	g_free(selection->marks);
	g_free(selection->benchmarks);
	g_free(selection->event_types);
}

static bool decide(const struct selection *selection, uint8_t *decisions, uint32_t row,
		   bool (*passes)(const struct selection *selection, uint32_t row))
{
	if (decisions[row] == UNDECIDED)
		decisions[row] = passes(selection, row) ? PASSES : FAILS;
	return decisions[row] == PASSES;
}

bool selection_passes(struct selection *selection, const struct hit *hit)
{
	const struct filter *filter = selection->filter;
	const struct sample *sample = &hit->sample;
	uint8_t *location = &selection->locations[hit->location];

	if (*location == UNDECIDED)
		*location = location_passes(selection, hit) ? PASSES : FAILS;
	return sample->time >= filter->from && (!filter->to || sample->time < filter->to) &&
	       (!filter->some_cpus || cpus_has(&filter->cpus, sample->cpu)) &&
	       decide(selection, selection->threads, sample->thread, thread_passes) &&
	       *location == PASSES &&
	       decide(selection, selection->marks, sample->mark, mark_passes) &&
	       decide(selection, selection->benchmarks, hit->benchmark, benchmark_passes) &&
	       decide(selection, selection->event_types, hit->event_type, event_type_passes);
}
