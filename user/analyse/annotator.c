#include <string.h>

#include "analyse/annotation.h"
#include "base/name.h"
#include "profile/filter.h"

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

/*
 * Two builds of a program are often in different directories, so only last parts are compared.
 * Namesakes pair off in order. A function without a name pairs only with one at its address.
 */
static char *key_of(const struct recording *recording, const struct function *function,
		    GHashTable *namesakes)
{
	const char *module =
		recording_text(recording, recording->modules.items[function->module].path);
	char *name = g_strdup_printf("%s\n%s\n%s\n%u", recording_text(recording, function->name),
				     basename(module),
				     basename(recording_text(recording, function->file)),
				     function->name ? 0 : function->line);
	unsigned earlier = GPOINTER_TO_UINT(g_hash_table_lookup(namesakes, name));
	char *key = g_strdup_printf("%s\n%u", name, earlier);

	g_hash_table_insert(namesakes, name, GUINT_TO_POINTER(earlier + 1));
	return key;
}

static void add_subjects(struct annotator *annotator, GHashTable *known, uint32_t n)
{
	g_autoptr(GHashTable) namesakes =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	const struct recording *recording = annotator_recording(annotator, n);

	for (uint32_t row = 1; row < recording->names.functions.count; row++) {
		const struct function *function = &recording->names.functions.items[row];
		const struct module *module = &recording->modules.items[function->module];

		if (!has_samples(&annotator->censuses.items[n], row))
			continue;

		char *key = key_of(recording, function, namesakes);
		uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(known, key));

		if (!number) {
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
			number = annotator->subjects.count;
		}
		g_hash_table_insert(known, key, GUINT_TO_POINTER(number));
		annotator->subjects.items[number - 1].functions[n] = row;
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

static void list_subjects(struct annotator *annotator)
{
	g_autoptr(GHashTable) known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (uint32_t n = 0; n < annotator->censuses.count; n++)
		add_subjects(annotator, known, n);
	for_each(subject, &annotator->subjects)
		weigh_subject(annotator, subject);
	array_sort(&annotator->subjects, heaviest_first);
}

struct annotator *annotator_new(struct recording *const *recordings, unsigned count,
				const struct filter *filter, GError **error)
{
	g_autoptr(annotator_t) annotator = g_new0(struct annotator, 1);

	array_resize(&annotator->labels, count);
	for (unsigned n = 0; n < count; n++) {
		array_resize(&annotator->censuses, n + 1);
		if (!census_take(array_last(&annotator->censuses), recordings[n], filter, error))
			return NULL;
		add_columns(annotator, n, filter);
	}
	list_subjects(annotator);
	return g_steal_pointer(&annotator);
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
		if (place_is_chosen(names, &names->places.items[row], chosen))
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
