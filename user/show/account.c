#include "show/account.h"

#include "base/clock.h"
#include "base/text.h"
#include "show/text/terminal.h"
#include "store/facts.h"

static void add_note(json_t *notes, const char *topic, const char *text)
{
	g_autoptr(json_t) note = json_pack("{ssso}", "topic", topic, "text", json_text(text));

	json_array_add_once(notes, note);
}

static uint64_t sum_of(struct recording *const *recordings, unsigned count, const char *fact)
{
	uint64_t sum = 0;

	for (unsigned i = 0; i < count; i++)
		sum += fact_number(recordings[i], fact);
	return sum;
}

/* Runs of one program have the same notes with other figures. Returns the text without those. */
static char *wording_of(const json_t *note)
{
	char *wording = g_strdup(json_member_text(note, "text")), *end = wording;
	bool in_name = false;

	for (const char *at = wording; *at; at++) {
		in_name = g_ascii_isalpha(*at) || (in_name && *at != ' ');
		if (in_name)
			*end++ = *at;
	}
	*end = '\0';
	return wording;
}

static const char *lost_remedy(struct recording *const *recordings, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		if (fact_number(recordings[i], "lost") && *fact_text(recordings[i], "lost_remedy"))
			return fact_text(recordings[i], "lost_remedy");
	return "Use a larger --buffer-size or a lower rate.";
}

static json_t *notes_of(struct recording *const *recordings, unsigned count)
{
	json_t *notes = json_array(), *note;
	uint64_t lost = sum_of(recordings, count, "lost");
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	size_t n;

	for (unsigned i = 0; i < count; i++)
		json_array_foreach(json_object_get(recordings[i]->facts, "notes"), n, note)
			if (g_hash_table_add(seen, wording_of(note)) || i == 0)
				add_note(notes, json_member_text(note, "topic"),
					 json_member_text(note, "text"));
	if (lost) {
		g_autofree char *text = g_strdup_printf(
			"%s samples were lost to full buffers, so totals may be short. %s",
			text_count(lost).text, lost_remedy(recordings, count));

		add_note(notes, "lost", text);
	}
	return notes;
}

static const char *common_source(struct recording *const *recordings, unsigned count)
{
	for (unsigned i = 1; i < count; i++)
		if (strcmp(fact_text(recordings[i], "source"), fact_text(recordings[0], "source")))
			return "mixed";
	return fact_text(recordings[0], "source");
}

static const char *common_attribution(struct recording *const *recordings, unsigned count,
				      const struct filter *filter)
{
	const char *attribution = "exact";

	for (unsigned i = 0; i < count && !strcmp(attribution, "exact"); i++)
		attribution = hits_attribution(recordings[i], filter);
	return attribution;
}

static void print_title(FILE *out, struct recording *const *recordings, unsigned count)
{
	enum { LONGEST_COMMAND = 60 };
	const struct recording *first = recordings[0];
	const char *command = fact_text(first, "command");
	uint64_t duration = sum_of(recordings, count, "duration"),
		 paused = sum_of(recordings, count, "paused");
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
	if (*fact_text(first, "host"))
		g_string_append_printf(title, " on %s", fact_text(first, "host"));
	terminal_print_wrapped(out, STYLE_BOLD, title->str);
}

void account_print(FILE *out, struct recording *const *recordings, unsigned count,
		   const struct filter *filter)
{
	const char *attribution = common_attribution(recordings, count, filter);
	g_autoptr(json_t) notes = notes_of(recordings, count);
	g_autofree char *method = g_strdup_printf(
		"Source: %s. Attribution: %s. Lost: %s.", common_source(recordings, count),
		strcmp(attribution, "corrected") ? attribution : "corrected for skid",
		text_count(sum_of(recordings, count, "lost")).text);
	json_t *note;
	size_t n;

	print_title(out, recordings, count);
	terminal_print_wrapped(out, STYLE_PLAIN, method);
	json_array_foreach(notes, n, note) {
		g_autofree char *text = g_strconcat("Note: ", json_member_text(note, "text"), NULL);

		terminal_print_wrapped(out, STYLE_WARM, text);
	}
}

void account_warn(struct recording *const *recordings, unsigned count)
{
	g_autoptr(json_t) notes = notes_of(recordings, count);
	json_t *note;
	size_t n;

	json_array_foreach(notes, n, note)
		say("%s", json_member_text(note, "text"));
}

/* Null unless every recording has it. */
static json_t *whole_sum_of(struct recording *const *recordings, unsigned count, const char *fact)
{
	for (unsigned i = 0; i < count; i++)
		if (!json_object_get(recordings[i]->facts, fact))
			return json_null();
	return json_integer(sum_of(recordings, count, fact));
}

json_t *account_json(struct recording *const *recordings, unsigned count,
		     const struct filter *filter)
{
	static const char *const sums[] = { "lost", "throttled", "cut_stacks" };
	json_t *account = json_pack("{ssss}", "source", common_source(recordings, count),
				    "attribution", common_attribution(recordings, count, filter));
	json_t *files = json_array();
	bool complete = true;

	for (unsigned i = 0; i < count; i++) {
		json_t *facts = json_copy(recordings[i]->facts);

		json_object_del(facts, "notes");
		json_object_del(facts, "origin");
		json_array_append_new(files, facts);
		complete &= recordings[i]->complete;
	}
	json_object_set_new(account, "complete", json_boolean(complete));
	for (size_t i = 0; i < G_N_ELEMENTS(sums); i++)
		json_object_set_new(account, sums[i],
				    json_integer(sum_of(recordings, count, sums[i])));
	json_object_set_new(account, "cpu_time", whole_sum_of(recordings, count, "cpu_time"));
	json_object_set_new(account, "sampled_time",
			    whole_sum_of(recordings, count, "sampled_time"));
	json_object_set_new(account, "notes", notes_of(recordings, count));
	json_object_set_new(account, "recordings", files);
	return account;
}
