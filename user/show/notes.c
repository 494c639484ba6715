#include "show/notes.h"

#include <math.h>

#include "base/text.h"
#include "profile/libraries.h"

/* Percentages of the samples. */
enum { MINOR = 1, NOTABLE = 5, GRAVE = 20, MOST = 50 };

const char *const note_rank_names[] = { "minor", "note", "warning" };

/*
 * A recording keeps only a note's topic and words, so its figures are read back from those. Each
 * form has the same groups: what comes before the figure, the modules, the figure, and the rest.
 */
enum form { BY_SHARE, BY_COUNT, BY_PERCENT, FORMS, PLAIN = FORMS };

static const char *const patterns[FORMS] = {
	[BY_SHARE] =
		"^(?<what>[A-Za-z ]+?) in (?<modules>.+) "
		"\\((?:callers only|(?:under )?(?<figure>[0-9.]+)% of samples)\\)(?<rest>: .*)$",
	[BY_COUNT] = "^(?<figure>[0-9,]+) stacks? (?:is|are)(?<what> cut|)(?: in (?<modules>.+?))?"
		     "(?<rest>(?<= cut):.*|: .*| (?:marked|perhaps) .*)$",
	[BY_PERCENT] = "^(?<figure>[0-9.]+)%(?<rest> of .*)$",
};

/* The notes of all the runs that say the same thing. */
struct merged {
	const char *topic, *first;
	enum form form;
	char *what, *rest;
	GPtrArray *modules;
	bool more_modules;
	bool figures_differ; /* between the runs */
	unsigned run; /* the first that has it */
	double samples; /* that it concerns */
};

struct merger {
	const struct profile *profile;
	ARRAY(struct merged) notes;
	GHashTable *positions; /* by wording; 1 + the position */
	double *samples; /* of each run; 0 until they are asked for */
};

static double samples_of(struct merger *merger, unsigned run)
{
	const struct recording *recording = profile_recording(merger->profile, run);
	g_autofree struct point_sum *sums =
		merger->samples[run] ? NULL : recording_point_sums(recording, NULL);
	uint64_t of_heap = 0;

	for (uint32_t point = 0; sums && point < recording->points.count; point++) {
		const struct event_type *type =
			&recording->event_types.items[recording->points.items[point].event_type];

		/* A heap's other event types count the same allocations again. */
		if (type->kind == KIND_HEAP &&
		    !strcmp(recording_text(recording, type->name), "allocated"))
			of_heap += sums[point].count;
		if (type->kind != KIND_CALLS)
			merger->samples[run] += sums[point].count;
	}
	return merger->samples[run] = of_heap ?: MAX(merger->samples[run], 1);
}

static double all_samples(struct merger *merger)
{
	double sum = 0;

	for_each(run, &merger->profile->runs)
		sum += samples_of(merger, run->number);
	return sum;
}

static enum form match_form(const char *text, GMatchInfo **match)
{
	static GRegex *forms[FORMS];
	enum form form = 0;

	for (; form < FORMS; form++) {
		forms[form] = forms[form]
				      ?: g_regex_new(patterns[form], G_REGEX_RAW | G_REGEX_DOTALL,
						     0, NULL);
		if (g_regex_match(forms[form], text, 0, match))
			break;
		g_clear_pointer(match, g_match_info_free);
	}
	return form;
}

static char *group_of(const GMatchInfo *match, const char *name)
{
	return (match ? g_match_info_fetch_named(match, name) : NULL) ?: g_strdup("");
}

static double number_in(const char *text)
{
	g_autoptr(GString) digits = g_string_new(text);

	g_string_replace(digits, ",", "", 0);
	return g_ascii_strtod(digits->str, NULL);
}

/* Runs of one program have the same notes with other figures. Returns the text without those. */
static char *wording_of(const char *what, const char *text)
{
	char *wording = g_strconcat(what, text, NULL), *end = wording;
	bool in_name = false;

	for (const char *at = wording; *at; at++) {
		in_name = g_ascii_isalpha(*at) || (in_name && *at != ' ');
		if (in_name)
			*end++ = *at;
	}
	*end = '\0';
	return wording;
}

static void add_modules(struct merged *note, const GMatchInfo *match)
{
	g_autofree char *list = group_of(match, "modules");
	char *more = g_strrstr(list, " and ");

	if (more && (g_str_has_suffix(more, " more") || !strcmp(more, " and others"))) {
		note->more_modules = true;
		*more = '\0';
	}

	g_auto(GStrv) modules = g_strsplit(list, ", ", -1);

	for (char **module = modules; *module; module++)
		if (!g_ptr_array_find_with_equal_func(note->modules, *module, g_str_equal, NULL))
			g_ptr_array_add(note->modules, g_strdup(*module));
}

static void merge(struct merger *merger, unsigned run, const char *topic, const char *text)
{
	g_autoptr(GMatchInfo) match = NULL;
	enum form form = match_form(text, &match);
	g_autofree char *what = group_of(match, "what"), *rest = group_of(match, "rest");
	g_autofree char *figure = group_of(match, "figure");
	char *wording = wording_of(what, form == PLAIN ? text : rest);
	uint32_t position = GPOINTER_TO_UINT(g_hash_table_lookup(merger->positions, wording));
	struct merged *note = position ? &merger->notes.items[position - 1] : NULL;

	/* Within the first run, notes that differ in their figures are about different things. */
	if (!note || (!run && strcmp(note->first, text))) {
		array_push(&merger->notes,
			   (struct merged){ .topic = topic,
					    .first = text,
					    .run = run,
					    .form = form,
					    .what = g_steal_pointer(&what),
					    .rest = g_steal_pointer(&rest),
					    .modules = g_ptr_array_new_with_free_func(g_free) });
		note = array_last(&merger->notes);
	}
	g_hash_table_insert(merger->positions, wording,
			    GUINT_TO_POINTER(note - merger->notes.items + 1));
	add_modules(note, match);
	note->figures_differ |= strcmp(note->first, text) != 0;
	if (form != PLAIN)
		note->samples +=
			number_in(figure) * (form == BY_COUNT ? 1 : samples_of(merger, run) / 100);
}

static char *modules_text(const struct merged *note)
{
	enum { LISTED = 4 };
	GString *text = g_string_new(NULL);

	for (unsigned n = 0; n < MIN(note->modules->len, LISTED); n++)
		g_string_append_printf(text, "%s%s", n ? ", " : " in ",
				       (char *)note->modules->pdata[n]);
	if (note->more_modules || note->modules->len > LISTED)
		g_string_append(text, " and others");
	return g_string_free(text, FALSE);
}

/* With the figure for all the runs together. */
static char *merged_text(const struct merged *note, double percent, const struct profile *profile)
{
	g_autofree char *modules = modules_text(note);

	if (note->form == PLAIN && note->figures_differ)
		return g_strdup_printf("%s (These figures are of %s.)", note->first,
				       profile_recording(profile, note->run)->path);
	if (profile->runs.count == 1 || note->form == PLAIN)
		return g_strdup(note->first);
	if (note->form == BY_COUNT)
		return g_strdup_printf("%s %s%s%s%s", text_count(note->samples).text,
				       note->samples == 1 ? "stack is" : "stacks are", note->what,
				       modules, note->rest);
	if (note->form == BY_PERCENT)
		return g_strdup_printf("%.1f%%%s", percent, note->rest);
	if (!percent)
		return g_strdup_printf("%s%s (callers only)%s", note->what, modules, note->rest);
	return g_strdup_printf("%s%s (%s%.1f%% of samples)%s", note->what, modules,
			       percent < 0.1 ? "under " : "", MAX(percent, 0.1), note->rest);
}

static bool is_one_of(const char *topic, const char *const *topics)
{
	return topics && g_strv_contains(topics, topic);
}

static enum note_rank rank_between(double percent, double usual, double warning)
{
	return percent < usual ? NOTE_MINOR : percent < warning ? NOTE_USUAL : NOTE_WARNING;
}

/* Whether time is charged away from all the modules of a note, so that its share no longer holds.
 */
static bool is_passed_over(const struct profile *profile, const struct merged *note)
{
	if (profile->filter->charge.own || note->more_modules)
		return false;
	for_each(run, &profile->runs) {
		for_each(module, &run->recording->modules) {
			const char *path = recording_text(run->recording, module->path);

			if (g_ptr_array_find_with_equal_func(note->modules, basename(path),
							     g_str_equal, NULL) &&
			    rank_of_module(module->kind, path) == RANK_OWN)
				return false;
		}
	}
	return true;
}

static enum note_rank rank_of(const struct profile *profile, const struct merged *note,
			      double percent)
{
	static const char *const grave[] = { "incomplete", "filter", "options", "throttled",
					     "totals",	   "driver", "size",	NULL };
	/* By their words, where one topic has notes of both kinds. test_notes.py holds them to
	 * these. */
	static const char *const missing =
		"^Allocations are missing|^The command never|processes are missing|"
		"never had a counter|were lost, so|are too low|fell behind the news";
	const char *topic = note->topic;

	if (note->form == PLAIN)
		return is_one_of(topic, grave) ||
				       g_regex_match_simple(missing, note->first, G_REGEX_RAW, 0)
			       ? NOTE_WARNING
			       : NOTE_USUAL;
	if (!strcmp(topic, "stacks") && !profile->shows_stacks)
		return NOTE_MINOR;
	/* The user's code is charged with more than its own samples. */
	if (!strcmp(topic, "lines") && profile->filter && profile->filter->charge.to)
		return is_passed_over(profile, note) ? NOTE_MINOR : NOTE_USUAL;
	/* Nothing says how many stacks pass through code that is only a caller. */
	if (note->form == BY_SHARE && !percent)
		return profile->shows_stacks ? NOTE_USUAL : NOTE_MINOR;
	if (!strcmp(topic, "code"))
		return percent < GRAVE || profile->shows_stacks ? NOTE_MINOR : NOTE_USUAL;
	/* Kernels and libraries usually have no lines, and the other rows are still right. */
	if (!strcmp(topic, "lines"))
		return profile->shows_stacks ? rank_between(percent, GRAVE, INFINITY)
					     : rank_between(percent, NOTABLE, MOST);
	return rank_between(percent, MINOR, note->form == BY_PERCENT ? NOTABLE : GRAVE);
}

static void add_losses(struct merger *merger, ranked_notes *notes)
{
	const char *remedy = NULL;
	uint64_t lost = 0;

	for_each(run, &merger->profile->runs) {
		const struct run_info *info = &run->recording->info;

		lost += info->lost;
		if (!remedy && info->lost && *info->lost_remedy)
			remedy = info->lost_remedy;
	}
	if (lost)
		array_push(
			notes,
			(struct ranked_note){
				.topic = "lost",
				.text = g_strdup_printf(
					"%s samples were lost to full buffers, so totals may be short. %s",
					text_count(lost).text,
					remedy ?: "Use a larger --buffer-size or a lower rate."),
				.rank = 100.0 * lost >= MINOR * all_samples(merger) ? NOTE_WARNING
										    : NOTE_USUAL });
}

ranked_notes notes_of(const struct profile *profile)
{
	g_autoptr(GHashTable) positions =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autofree double *samples = g_new0(double, profile->runs.count);
	struct merger merger = { .profile = profile, .positions = positions, .samples = samples };
	ranked_notes notes = { 0 };

	for_each(run, &profile->runs)
		for_each(note, &run->recording->info.notes)
			if (!is_one_of(note->topic, profile->hidden_topics))
				merge(&merger, run->number, note->topic, note->text);
	for_each(note, &profile->notes)
		merge(&merger, 0, note->topic, note->text);
	for_each(note, &merger.notes) {
		/* A share that was printed as 1.0% is not under 1%. */
		double percent =
			note->samples ? round(1e8 * note->samples / all_samples(&merger)) / 1e6 : 0;

		array_push(&notes,
			   (struct ranked_note){ .topic = note->topic,
						 .text = merged_text(note, percent, profile),
						 .rank = rank_of(profile, note, percent) });
		g_free(note->what);
		g_free(note->rest);
		g_ptr_array_unref(note->modules);
	}
	add_losses(&merger, &notes);
	array_free(&merger.notes);
	return notes;
}

void ranked_notes_free(ranked_notes *notes)
{
	for_each(note, notes)
		g_free(note->text);
	array_free(notes);
}
