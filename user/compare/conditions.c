#include "compare/conditions.h"

#include <math.h>

#include "analyse/statistics.h"
#include "base/clock.h"

/* /proc/stat counts in these, so load of less than one is not known to be there. */
#define TICK (10 * MILLISECOND)
#define CONTRAST_RISK 0.01
/* A run must be this far from the median to be an outlier, however closely the rest agree. */
#define LEAST_OUTLYING 0.05

static const struct condition_kind condition_kinds[CONDITION_COUNT] = {
	{ "other_load_percent", "other processes' load on the same CPUs", "%", 10, 20 },
	{ "sibling_load_percent", "load on their SMT siblings", "%", 10, 20 },
	{ "steal_percent", "steal time", "%", 2, 5 },
	{ "migrations", "migrations", "", 5 },
	{ "frequency_mhz", "effective frequency", " MHz", 60 },
	{ "profiler_percent", "the collector's own CPU time", "%", 5 },
};

/* Facts that should be the same in every run. The rest are in the conditions' "settings". */
static const struct {
	const char *key, *title;
} shared_facts[] = {
	{ "host", "host" },	      { "cpu", "processor" },
	{ "kernel", "kernel" },	      { "frequency", "sampling rate" },
	{ "stacks", "stack method" }, { "heap_sample_bytes", "bytes between heap samples" },
};

/* Where the program ran, by the samples of the first event. */
struct presence {
	uint32_t event_type;
	double counts[MOST_CPUS], count, weight;
};

static void add_presence(void *context, const struct hit *hit)
{
	struct presence *presence = context;

	if (hit->event_type != presence->event_type || hit->sample.cpu >= MOST_CPUS)
		return;
	presence->counts[hit->sample.cpu] += hit->sample.count;
	presence->count += hit->sample.count;
	presence->weight += hit->sample.weight;
}

static double program_time(const struct recording *recording, const struct presence *presence,
			   bool filtered)
{
	if (!filtered && recording->info.conditions.command_time)
		return recording->info.conditions.command_time;
	if (recording->event_types.items[presence->event_type].unit == UNIT_NANOSECONDS)
		return presence->weight;
	if (!recording->info.frequency)
		return NAN;
	return presence->count * SECOND / recording->info.frequency;
}

static void read_load(double *values, const struct recording *recording,
		      const struct presence *presence, double own_time)
{
	const struct run_conditions *noted = &recording->info.conditions;
	g_autofree double *busy = g_new0(double, MOST_CPUS);
	double watched = noted->watched, other = 0, beside = 0, stolen = 0;

	for_each(load, &noted->cpus)
		busy[MIN(load->cpu, MOST_CPUS - 1)] = load->busy;
	for_each(load, &noted->cpus) {
		double part = presence->counts[MIN(load->cpu, MOST_CPUS - 1)] / presence->count;

		other += part * MAX(load->busy - part * own_time - TICK, 0);
		stolen += part * load->stolen;
		for_each(sibling, &load->siblings)
			beside += part * busy[MIN(*sibling, MOST_CPUS - 1)];
	}
	values[CONDITION_OTHER_LOAD] = isnan(own_time) ? NAN : MIN(100 * other / watched, 100);
	values[CONDITION_SIBLING_LOAD] = MIN(100 * beside / watched, 100);
	values[CONDITION_STEAL] = MIN(100 * stolen / watched, 100);
}

bool conditions_read(struct conditions *conditions, struct run *run, const struct filter *filter,
		     GError **error)
{
	const struct recording *recording = run->recording;
	const struct run_conditions *noted = &recording->info.conditions;
	g_autofree struct presence *presence = g_new0(struct presence, 1);
	struct filter program = { .processes = filter->processes, .raw = true };
	double *values = conditions->values, watched = noted->watched;

	values[CONDITION_OTHER_LOAD] = values[CONDITION_SIBLING_LOAD] = values[CONDITION_STEAL] =
		NAN;
	values[CONDITION_MIGRATIONS] = noted->has_migrations ? (double)noted->migrations : NAN;
	values[CONDITION_FREQUENCY] = noted->kilohertz ? noted->kilohertz / 1000.0 : NAN;
	values[CONDITION_PROFILER] = watched ? 100.0 * noted->collector_time / watched : NAN;

	for (uint32_t i = recording->event_types.count; --i;)
		if (recording->event_types.items[i].kind == KIND_SAMPLED ||
		    recording->event_types.items[i].kind == KIND_RUNNING)
			presence->event_type = i;
	if (!presence->event_type || !(watched > 0))
		return true;
	if (!run_visit(run, &program, GRAIN_UNTIMED, add_presence, presence, error))
		return false;
	if (!presence->count)
		return true;

	const struct event_type *event_type = &recording->event_types.items[presence->event_type];
	double own_time = program_time(recording, presence, filter->processes);

	read_load(values, recording, presence, own_time);
	if (!strcmp(recording_text(recording, event_type->name), "cycles") && own_time > 0)
		values[CONDITION_FREQUENCY] = 1000 * presence->weight / own_time;
	return true;
}

json_t *conditions_json(const struct conditions *conditions, const struct recording *recording)
{
	json_t *object = json_object();

	for (enum condition i = 0; i < CONDITION_COUNT; i++)
		json_object_set_new(object, condition_kinds[i].key,
				    json_real(round(100 * conditions->values[i]) / 100)
					    ?: json_null());
	json_object_update(object, recording->info.conditions.settings);
	return object;
}

/* Gathers one condition of several runs; false unless all know it. */
static bool gather(double *values, const struct conditions *conditions, unsigned count,
		   enum condition condition)
{
	for (unsigned i = 0; i < count; i++)
		if (!isfinite(values[i] = conditions[i].values[condition]))
			return false;
	return true;
}

static void contrast_figure(note_list *notes, const struct runs *runs,
			    const struct conditions *conditions, enum condition condition)
{
	const struct condition_kind *kind = &condition_kinds[condition];
	g_autofree double *values = g_new(double, runs_count(runs));
	const double *later = values + runs->counts[BASE];

	if (!gather(values, conditions, runs_count(runs), condition))
		return;

	struct estimate gap =
		estimate_unpaired(values, runs->counts[BASE], later, runs->counts[NEW]);
	double base = estimate_mean(values, runs->counts[BASE]).value;
	double reach = gap.freedom ? estimate_reach(gap, CONTRAST_RISK) : 0;

	if (fabs(gap.value) > MAX(kind->notable, reach))
		note_list_add(notes, "conditions", "The sides differ in %s: %.0f%s against %.0f%s.",
			      kind->title, base, kind->unit, base + gap.value, kind->unit);
	else if (kind->harmful && base + gap.value / 2 > kind->harmful)
		note_list_add(notes, "noise",
			      "The machine was not quiet: %s was %.0f%s. See sepctl doctor.",
			      kind->title, base + gap.value / 2, kind->unit);
}

static char *spell(const json_t *value)
{
	if (json_is_string(value))
		return g_strdup(json_string_value(value));
	return value ? g_strdup_printf("%g", json_number_value(value)) : g_strdup("none");
}

static json_t *facts_of(const struct recording *recording, bool settings)
{
	return settings ? json_incref(recording->info.conditions.settings)
			: run_info_to_report(&recording->info);
}

static void contrast_fact(note_list *notes, const struct runs *runs, const char *key,
			  const char *title, bool is_setting)
{
	const struct recording *first = runs->recordings[0];
	g_autoptr(json_t) first_facts = facts_of(first, is_setting);
	const json_t *expected = json_object_get(first_facts, key);

	for (unsigned i = 1; i < runs_count(runs); i++) {
		const struct recording *other = runs->recordings[i];
		g_autoptr(json_t) facts = facts_of(other, is_setting);
		const json_t *found = json_object_get(facts, key);

		if (!facts || found == expected || json_equal(found, expected))
			continue;

		g_autofree char *a = spell(expected), *b = spell(found);

		note_list_add(notes, "conditions", "The runs differ in %s: %s in %s, %s in %s.",
			      title, a, first->path, b, other->path);
		return;
	}
}

void conditions_contrast(note_list *notes, const struct runs *runs,
			 const struct conditions *conditions)
{
	json_t *settings = runs->recordings[0]->info.conditions.settings;
	const json_t *value;
	const char *key;

	for (size_t i = 0; i < G_N_ELEMENTS(shared_facts); i++)
		contrast_fact(notes, runs, shared_facts[i].key, shared_facts[i].title, false);
	json_object_foreach(settings, key, value) {
		g_autofree char *title = g_strdelimit(g_strdup(key), "_", ' ');

		contrast_fact(notes, runs, key, title, true);
	}
	for (enum condition i = 0; i < CONDITION_COUNT; i++)
		contrast_figure(notes, runs, conditions, i);
	if (!g_strcmp0(json_string_value(json_object_get(settings, "aslr")), "off"))
		note_list_add(
			notes, "layout",
			"ASLR was off, so a lucky memory layout can pass for a gain. --quiet-machine turns it on.");
}

static void explain_outlier(GString *text, const struct conditions *conditions, unsigned count,
			    unsigned run)
{
	g_autofree double *values = g_new(double, count);

	for (enum condition i = 0; i < CONDITION_COUNT; i++) {
		const struct condition_kind *kind = &condition_kinds[i];

		if (!gather(values, conditions, count, i))
			continue;

		double usual = statistics_median(values, count);

		if (fabs(values[run] - usual) > kind->notable)
			g_string_append_printf(text, "; %s: %.0f%s, usually %.0f%s", kind->title,
					       values[run], kind->unit, usual, kind->unit);
	}
}

void conditions_find_outliers(note_list *notes, const struct recording *const *recordings,
			      const struct conditions *conditions, const double *totals,
			      unsigned count)
{
	double median = statistics_median(totals, count);

	for (unsigned i = 0; count >= 5 && median > 0 && i < count; i++) {
		double distance = totals[i] / median - 1;

		if (fabs(distance) < LEAST_OUTLYING || !statistics_is_outlier(totals, count, i))
			continue;

		g_autoptr(GString) why = g_string_new(NULL);

		explain_outlier(why, conditions, count, i);
		note_list_add(notes, "outlier", "%s is an outlier, %+.0f%% from the median run%s.",
			      recordings[i]->path, 100 * distance, why->str);
	}
}
