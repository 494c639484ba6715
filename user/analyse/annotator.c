#include <string.h>

#include "analyse/annotation.h"
#include "base/name.h"
#include "profile/filter.h"
#include "profile/identity.h"

static void add_columns(struct annotator *annotator, uint32_t n, const struct filter *filter)
{
	const struct code_totals *totals = &annotator->totals.items[n];
	const struct recording *recording = totals->recording;
	g_autofree bool *corrected = g_new0(bool, recording->event_types.count);
	uint32_t only = filter_main_event_type(filter, recording);

	for_each(blame, &recording->names.blames)
		if (blame->share)
			corrected[recording->points.items[blame->point].event_type] = !filter->raw;
	for (uint32_t row = 0; row < recording->event_types.count; row++) {
		const struct event_type *event_type = &recording->event_types.items[row];

		if (totals->whole[row].self.count && (!only || row == only))
			array_push(&annotator->columns,
				   (struct annotation_column){
					   recording_text(recording, event_type->name), n, row,
					   event_type->unit, totals->whole[row].self,
					   corrected[row] });
	}
}

static bool has_samples(const struct code_totals *totals, uint32_t function)
{
	size_t width = totals->recording->event_types.count;

	for (size_t event_type = 0; event_type < width; event_type++) {
		const struct tally *tally = &totals->of_function[function * width + event_type];

		if (tally->inclusive.count || tally->raw.count)
			return true;
	}
	return false;
}

static void add_functions(struct annotator *annotator, struct identities *identities, uint32_t n)
{
	const struct recording *recording = annotator_recording(annotator, n);

	for (uint32_t row = 1; row < recording->names.functions.count; row++) {
		const struct function *function = &recording->names.functions.items[row];
		const struct module *module = &recording->modules.items[function->module];

		if (!has_samples(&annotator->totals.items[n], row))
			continue;

		uint32_t number = identity_pair_off(identities, recording, n, row);

		if (number == annotator->functions.count) {
			array_push(&annotator->functions,
				   (struct listed_function){
					   recording_text(recording, function->name),
					   recording_text(recording, module->path),
					   recording_text(recording, function->file),
					   function->line,
					   g_new0(uint32_t, annotator->totals.count),
					   g_new0(struct tally, annotator->columns.count) });

			struct listed_function *added = array_last(&annotator->functions);

			added->label = function->name
					       ? g_strdup(added->name)
					       : name_stand_in(added->module, function->line);
		}

		annotator->functions.items[number].rows[n] = row;
	}
}

static void weigh_function(const struct annotator *annotator, struct listed_function *listed)
{
	for (uint32_t i = 0; i < annotator->columns.count; i++) {
		const struct annotation_column *column = &annotator->columns.items[i];
		const struct code_totals *totals = &annotator->totals.items[column->recording];
		size_t function = listed->rows[column->recording];

		if (!function)
			continue;

		size_t cell = function * totals->recording->event_types.count + column->event_type;

		listed->tallies[i] = totals->of_function[cell];
		listed->own_share = MAX(listed->own_share, (double)totals->own_weights[cell] /
								   MAX(column->total.weight, 1));
		listed->rank = MAX(listed->rank, (double)listed->tallies[i].self.weight /
							 MAX(column->total.weight, 1));
	}
}

static int heaviest_first(const void *a, const void *b)
{
	const struct listed_function *first = a, *second = b;

	return COMPARE(second->own_share, first->own_share) ?: COMPARE(second->rank, first->rank) ?: strcmp(first->name, second->name);
}

static bool list_functions(struct annotator *annotator, const struct profile *profile,
			   GError **error)
{
	struct identities identities;
	bool read = identities_init(&identities, profile, error);

	for (uint32_t n = 0; n < annotator->totals.count; n++)
		add_functions(annotator, &identities, n);
	identities_free(&identities);
	for_each(listed, &annotator->functions)
		weigh_function(annotator, listed);
	array_sort(&annotator->functions, heaviest_first);
	return read;
}

struct annotator *annotator_new(const struct profile *profile, GError **error)
{
	g_autoptr(annotator_t) annotator = g_new0(struct annotator, 1);

	array_resize(&annotator->labels, profile->runs.count);
	for (unsigned n = 0; n < profile->runs.count; n++) {
		array_resize(&annotator->totals, n + 1);
		if (!code_totals_init(array_last(&annotator->totals), &profile->runs.items[n],
				      profile->filter, error))
			return NULL;
		add_columns(annotator, n, profile->filter);
	}
	return list_functions(annotator, profile, error) ? g_steal_pointer(&annotator) : NULL;
}

void annotator_free(struct annotator *annotator)
{
	for_each(totals, &annotator->totals)
		code_totals_free(totals);
	for_each(listed, &annotator->functions) {
		g_free(listed->label);
		g_free(listed->rows);
		g_free(listed->tallies);
	}
	for_each(labels, &annotator->labels)
		table_free(labels);
	array_free(&annotator->totals);
	array_free(&annotator->columns);
	array_free(&annotator->functions);
	array_free(&annotator->labels);
	decoder_free(annotator->decoders[0]);
	decoder_free(annotator->decoders[1]);
	g_free(annotator);
}

bool annotator_is_sampled(const struct annotator *annotator, const struct listed_function *listed)
{
	for (uint32_t i = 0; i < annotator->columns.count; i++)
		if (listed->tallies[i].self.count || listed->tallies[i].raw.count)
			return true;
	return false;
}

static bool is_chosen(const struct code_totals *totals, uint32_t function, const bool *chosen,
		      bool inlined)
{
	const struct names *names = &totals->recording->names;

	for (uint32_t row = totals->bodies.first[function]; row; row = totals->bodies.next[row])
		if (body_is_chosen(names, row, chosen))
			return true;
	for (uint32_t row = totals->locations.first[function]; inlined && row;
	     row = totals->locations.next[row])
		if (location_is_chosen(totals->recording, row, names->places.items[row].scope,
				       chosen))
			return true;
	return chosen[function];
}

static bool mark_chosen(const struct annotator *annotator, const char *typed, bool inlined,
			bool *marks)
{
	bool found = false;

	for (uint32_t n = 0; n < annotator->totals.count; n++) {
		const struct code_totals *totals = &annotator->totals.items[n];
		g_autofree bool *chosen = choice_new(totals->recording);

		functions_choose(totals->recording, typed, chosen);
		for_each(listed, &annotator->functions)
			if (listed->rows[n] &&
			    (is_chosen(totals, listed->rows[n], chosen, inlined) ||
			     (!*listed->name && name_matches(typed, listed->label))))
				found = marks[listed - annotator->functions.items] = true;
	}
	return found;
}

bool annotator_mark(const struct annotator *annotator, const char *typed, bool *marks)
{
	return mark_chosen(annotator, typed, false, marks) ||
	       mark_chosen(annotator, typed, true, marks);
}
