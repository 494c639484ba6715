#include "show/account.h"

#include "base/clock.h"
#include "base/text.h"
#include "show/text/terminal.h"

static void add_note(json_t *notes, const char *topic, const char *text)
{
	g_autoptr(json_t) note = json_pack("{ssso}", "topic", topic, "text", json_text(text));

	json_array_add_once(notes, note);
}

/* The sum of a number of struct run_info over the recordings, and how many have it. */
static uint64_t sum_at(const struct profile *profile, size_t offset, unsigned *having)
{
	uint64_t sum = 0;

	for_each(run, &profile->runs) {
		uint64_t value = G_STRUCT_MEMBER(uint64_t, &run->recording->info, offset);

		sum += value;
		*having += value != 0;
	}
	return sum;
}

#define SUM_OF(profile, member) sum_at(profile, offsetof(struct run_info, member), &(unsigned){ 0 })

/* Runs of one program have the same notes with other figures. Returns the text without those. */
static char *wording_of(const char *text)
{
	char *wording = g_strdup(text), *end = wording;
	bool in_name = false;

	for (const char *at = wording; *at; at++) {
		in_name = g_ascii_isalpha(*at) || (in_name && *at != ' ');
		if (in_name)
			*end++ = *at;
	}
	*end = '\0';
	return wording;
}

static json_t *notes_of(const struct profile *profile)
{
	const char *const *hidden = profile->hidden_topics, *remedy = NULL;
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	json_t *notes = json_array();

	for_each(run, &profile->runs) {
		const struct run_info *info = &run->recording->info;

		for_each(note, &info->notes)
			if (!(hidden && g_strv_contains(hidden, note->topic)) &&
			    (g_hash_table_add(seen, wording_of(note->text)) || !run->number))
				add_note(notes, note->topic, note->text);
		for_each(note, &profile->notes)
			add_note(notes, note->topic, note->text);
		if (!remedy && info->lost && *info->lost_remedy)
			remedy = info->lost_remedy;
	}
	if (SUM_OF(profile, lost)) {
		g_autofree char *text = g_strdup_printf(
			"%s samples were lost to full buffers, so totals may be short. %s",
			text_count(SUM_OF(profile, lost)).text,
			remedy ?: "Use a larger --buffer-size or a lower rate.");

		add_note(notes, "lost", text);
	}
	return notes;
}

static const char *common_source(const struct profile *profile)
{
	const char *first = run_source_name(&profile_recording(profile, 0)->info);

	for_each(run, &profile->runs)
		if (strcmp(run_source_name(&run->recording->info), first))
			return "mixed";
	return first;
}

static void print_title(FILE *out, const struct profile *profile)
{
	enum { LONGEST_COMMAND = 60 };
	const struct recording *first = profile_recording(profile, 0);
	unsigned count = profile->runs.count;
	const char *command = first->info.command;
	uint64_t duration = SUM_OF(profile, duration), paused = SUM_OF(profile, paused);
	g_autoptr(GString) title = g_string_new(first->path);

	if (count > 1)
		g_string_append_printf(title, " and %u more", count - 1);
	if (*command)
		g_string_append_printf(title, ": %.*s%s", LONGEST_COMMAND, command,
				       strlen(command) > LONGEST_COMMAND ? "..." : "");
	if (duration)
		g_string_append_printf(title, ", %.2f s", (double)duration / SECOND);
	if (paused > 5 * MILLISECOND)
		g_string_append_printf(title, " (%.2f s paused)", (double)paused / SECOND);
	if (*first->info.host)
		g_string_append_printf(title, " on %s", first->info.host);
	terminal_print_wrapped(out, STYLE_BOLD, title->str);
}

void account_print(FILE *out, const struct profile *profile)
{
	const char *attribution = profile_attribution(profile);
	g_autoptr(json_t) notes = notes_of(profile);
	g_autofree char *method = g_strdup_printf(
		"Source: %s. Attribution: %s. Lost: %s.", common_source(profile),
		strcmp(attribution, "corrected") ? attribution : "corrected for skid",
		text_count(SUM_OF(profile, lost)).text);
	json_t *note;
	size_t n;

	print_title(out, profile);
	terminal_print_wrapped(out, STYLE_PLAIN, method);
	json_array_foreach(notes, n, note) {
		g_autofree char *text = g_strconcat("Note: ", json_member_text(note, "text"), NULL);

		terminal_print_wrapped(out, STYLE_WARM, text);
	}
}

void account_say_notes(const struct profile *profile)
{
	g_autoptr(json_t) notes = notes_of(profile);
	json_t *note;
	size_t n;

	json_array_foreach(notes, n, note)
		say("%s", json_member_text(note, "text"));
}

/* Null unless every recording has it. */
static json_t *whole_sum_of(const struct profile *profile, size_t offset)
{
	unsigned having = 0;
	uint64_t sum = sum_at(profile, offset, &having);

	return having == profile->runs.count ? json_integer(sum) : json_null();
}

json_t *account_json(const struct profile *profile)
{
	json_t *files = json_array();
	bool complete = true;

	for_each(run, &profile->runs) {
		json_array_append_new(files, run_info_to_report(&run->recording->info));
		complete &= !run->recording->info.incomplete;
	}
	return json_pack("{ss ss sb sI sI sI so so so so}", "source", common_source(profile),
			 "attribution", profile_attribution(profile), "complete", complete, "lost",
			 (json_int_t)SUM_OF(profile, lost), "throttled",
			 (json_int_t)SUM_OF(profile, throttled), "cut_stacks",
			 (json_int_t)SUM_OF(profile, cut_stacks), "cpu_time",
			 whole_sum_of(profile, offsetof(struct run_info, cpu_time)), "sampled_time",
			 whole_sum_of(profile, offsetof(struct run_info, sampled_time)), "notes",
			 notes_of(profile), "recordings", files);
}
