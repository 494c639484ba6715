#include <string.h>

#include "analyse/annotation.h"
#include "base/name.h"
#include "profile/filter.h"
#include "profile/identity.h"

static void add_columns(struct annotator *annotator, uint32_t n, const struct filter *filter)
{
	const struct census *census = &annotator->censuses.items[n];
	const struct recording *recording = census->recording;
	g_autofree bool *corrected = g_new0(bool, recording->event_types.count);
	uint32_t only = filter_main_event_type(filter, recording);

	for_each(blame, &recording->names.blames)
		if (blame->share)
			corrected[recording->points.items[blame->point].event_type] = !filter->raw;
	for (uint32_t row = 0; row < recording->event_types.count; row++) {
		const struct event_type *event_type = &recording->event_types.items[row];

		if (census->whole[row].self.count && (!only || row == only))
			array_push(&annotator->columns,
				   (struct annotation_column){
					   recording_text(recording, event_type->name), n, row,
					   event_type->unit, census->whole[row].self,
					   corrected[row] });
	}
}

static bool has_samples(const struct census *census, uint32_t function)
{
	size_t width = census->recording->event_types.count;

	for (size_t event_type = 0; event_type < width; event_type++) {
		const struct tally *tally = &census->of_function[function * width + event_type];

		if (tally->inclusive.count || tally->raw.count)
			return true;
	}
	return false;
}

/* One function may be several in a build: overloads, or clones. Those pair off in order. */
struct pairing {
	uint32_t identity, address; /* the address of one without a name */
	uint32_t name; /* in full; a string of the identities */
	uint32_t ordinal;
};

typedef TABLE(struct pairing) pairing_table;

/* The position in `known` of a function of recording `n`, which is added if it is new. */
static uint32_t pair_off(const struct annotator *annotator, struct identities *identities,
			 pairing_table *known, uint32_t n, uint32_t row)
{
	const struct recording *recording = annotator_recording(annotator, n);
	const struct function *function = &recording->names.functions.items[row];
	struct pairing key = { .identity = identity_across_builds(identities, n, row, 0),
			       .address = function->name ? 0 : function->line,
			       .name = pool_intern(&identities->strings,
						   recording_text(recording, function->name)) };

	for (;; key.ordinal++) {
		uint32_t at = table_intern(known, key);

		if (at == annotator->subjects.count || !annotator->subjects.items[at].functions[n])
			return at;
	}
}

static void add_subjects(struct annotator *annotator, struct identities *identities,
			 pairing_table *known, uint32_t n)
{
	const struct recording *recording = annotator_recording(annotator, n);

	for (uint32_t row = 1; row < recording->names.functions.count; row++) {
		const struct function *function = &recording->names.functions.items[row];
		const struct module *module = &recording->modules.items[function->module];

		if (!has_samples(&annotator->censuses.items[n], row))
			continue;

		uint32_t number = pair_off(annotator, identities, known, n, row);

		if (number == annotator->subjects.count) {
			array_push(
				&annotator->subjects,
				(struct subject){ recording_text(recording, function->name),
						  recording_text(recording, module->path),
						  g_new0(uint32_t, annotator->censuses.count),
						  g_new0(struct tally, annotator->columns.count) });

			struct subject *added = array_last(&annotator->subjects);

			added->label = function->name
					       ? g_strdup(added->name)
					       : name_stand_in(added->module, function->line);
		}

		annotator->subjects.items[number].functions[n] = row;
	}
}

static void weigh_subject(const struct annotator *annotator, struct subject *subject)
{
	for (uint32_t i = 0; i < annotator->columns.count; i++) {
		const struct annotation_column *column = &annotator->columns.items[i];
		const struct census *census = &annotator->censuses.items[column->recording];
		size_t function = subject->functions[column->recording];

		if (!function)
			continue;
		subject->tallies[i] =
			census->of_function[function * census->recording->event_types.count +
					    column->event_type];
		subject->rank = MAX(subject->rank, (double)subject->tallies[i].self.weight /
							   MAX(column->total.weight, 1));
	}
}

static int heaviest_first(const void *a, const void *b)
{
	const struct subject *first = a, *second = b;

	return COMPARE(second->rank, first->rank) ?: strcmp(first->name, second->name);
}

static bool list_subjects(struct annotator *annotator, const struct profile *profile,
			  GError **error)
{
	struct identities identities;
	pairing_table known = { 0 };
	bool read = identities_init(&identities, profile, error);

	for (uint32_t n = 0; n < annotator->censuses.count; n++)
		add_subjects(annotator, &identities, &known, n);
	identities_free(&identities);
	table_free(&known);
	for_each(subject, &annotator->subjects)
		weigh_subject(annotator, subject);
	array_sort(&annotator->subjects, heaviest_first);
	return read;
}

struct annotator *annotator_new(const struct profile *profile, GError **error)
{
	g_autoptr(annotator_t) annotator = g_new0(struct annotator, 1);

	array_resize(&annotator->labels, profile->runs.count);
	for (unsigned n = 0; n < profile->runs.count; n++) {
		array_resize(&annotator->censuses, n + 1);
		if (!census_take(array_last(&annotator->censuses), &profile->runs.items[n],
				 profile->filter, error))
			return NULL;
		add_columns(annotator, n, profile->filter);
	}
	return list_subjects(annotator, profile, error) ? g_steal_pointer(&annotator) : NULL;
}

void annotator_free(struct annotator *annotator)
{
	for_each(census, &annotator->censuses)
		census_free(census);
	for_each(subject, &annotator->subjects) {
		g_free(subject->label);
		g_free(subject->functions);
		g_free(subject->tallies);
	}
	for_each(labels, &annotator->labels)
		g_clear_pointer(labels, g_hash_table_unref);
	array_free(&annotator->censuses);
	array_free(&annotator->columns);
	array_free(&annotator->subjects);
	array_free(&annotator->labels);
	decoder_free(annotator->decoders[0]);
	decoder_free(annotator->decoders[1]);
	g_free(annotator);
}

bool subject_is_sampled(const struct annotator *annotator, const struct subject *subject)
{
	for (uint32_t i = 0; i < annotator->columns.count; i++)
		if (subject->tallies[i].self.count || subject->tallies[i].raw.count)
			return true;
	return false;
}

static bool is_chosen(const struct census *census, uint32_t function, const bool *chosen,
		      bool inlined)
{
	const struct names *names = &census->recording->names;

	for (uint32_t row = census->bodies.first[function]; row; row = census->bodies.next[row])
		if (chosen[names->bodies.items[row].symbol])
			return true;
	for (uint32_t row = census->locations.first[function]; inlined && row;
	     row = census->locations.next[row])
		if (location_is_chosen(census->recording, row, chosen))
			return true;
	return chosen[names->functions.items[function].name];
}

static bool mark_chosen(const struct annotator *annotator, const char *typed, bool inlined,
			bool *marks)
{
	bool found = false;

	for (uint32_t n = 0; n < annotator->censuses.count; n++) {
		const struct census *census = &annotator->censuses.items[n];
		g_autofree bool *chosen = g_new0(bool, census->recording->strings.texts.count);

		functions_choose(census->recording, typed, chosen);
		for_each(subject, &annotator->subjects)
			if (subject->functions[n] &&
			    (is_chosen(census, subject->functions[n], chosen, inlined) ||
			     (!*subject->name && name_matches(typed, subject->label))))
				found = marks[subject - annotator->subjects.items] = true;
	}
	return found;
}

bool subjects_mark(const struct annotator *annotator, const char *typed, bool *marks)
{
	return mark_chosen(annotator, typed, false, marks) ||
	       mark_chosen(annotator, typed, true, marks);
}
