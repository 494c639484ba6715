#include "show/account.h"

#include "base/clock.h"
#include "base/text.h"
#include "show/text/fit.h"
#include "show/text/format.h"

/* With no terminal, facts share a line up to this width. */
enum { LINES_ABOVE = 4, USUAL_WIDTH = 120, LONGEST_COMMAND = 60 };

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

static const char *common_source(const struct profile *profile)
{
	const char *first = run_source_name(&profile_recording(profile, 0)->info);

	for_each(run, &profile->runs)
		if (strcmp(run_source_name(&run->recording->info), first))
			return "mixed";
	return first;
}

char *account_source(const struct profile *profile)
{
	const char *attribution = profile_attribution(profile);

	return g_strdup_printf("Source: %s, %s", common_source(profile),
			       strcmp(attribution, "corrected") ? attribution
								: "corrected for skid");
}

struct account account_begin(const struct profile *profile, FILE *out)
{
	return (struct account){ .profile = profile,
				 .out = out,
				 .lines_left = LINES_ABOVE,
				 .notes = notes_of(profile),
				 .facts = g_ptr_array_new_with_free_func(g_free) };
}

void account_free(struct account *account)
{
	ranked_notes_free(&account->notes);
	g_ptr_array_unref(account->facts);
}

void account_add_fact(struct account *account, const char *format, ...)
{
	g_autofree char *fact = FORMATTED(format);

	g_ptr_array_add(account->facts, text_printable(fact));
}

static unsigned width_of(const struct account *account)
{
	return account->markdown ? UINT_MAX : terminal_width() ?: UINT_MAX;
}

static unsigned lines_for(const struct account *account, const char *text)
{
	g_autofree char *safe = text_printable(text),
			*wrapped = fit_wrapped(safe, width_of(account));
	unsigned lines = 1;

	for (const char *at = wrapped; (at = strchr(at, '\n')); at++)
		lines++;
	return lines;
}

static void print_item(const struct account *account, enum style style, const char *text,
		       const char *code)
{
	g_autofree char *words = markdown_text(text, false), *coded = markdown_text(code, true);

	if (account->markdown)
		fprintf(account->out, "- %s%s\n", words, coded);
	else
		terminal_printf(account->out, style, "%s%s", text, code);
}

static void print_cut(struct account *account, enum style style, const char *text)
{
	g_autofree char *safe = text_printable(text),
			*line = fit_beginning(safe, width_of(account));

	print_item(account, style, line, "");
	account->lines_left -= !!account->lines_left;
}

void account_print_line(struct account *account, const char *text, const char *code)
{
	g_autofree char *safe = text_printable(code);
	unsigned width = width_of(account);
	/* Two commands may differ at either end. */
	g_autofree char *brief = fit_both_ends(safe, width - MIN(width, text_width(text)));

	account->lines_left -= MIN(account->lines_left, lines_for(account, text));
	print_item(account, STYLE_PLAIN, text, brief);
}

/* The command gives way first, and then the file's directories. */
static void print_title(struct account *account)
{
	enum { SHORTEST_COMMAND = 16 };
	const struct profile *profile = account->profile;
	const struct recording *first = profile_recording(profile, 0);
	uint64_t duration = SUM_OF(profile, duration), paused = SUM_OF(profile, paused);
	g_autoptr(GString) others = g_string_new(NULL), after = g_string_new(NULL);
	g_autofree char *path = text_printable(first->path),
			*command = text_printable(first->info.command);

	if (profile->runs.count > 1)
		g_string_printf(others, " and %u more", profile->runs.count - 1);
	g_string_append(others, *command ? ": " : "");
	if (duration)
		g_string_append_printf(after, ", %.2f s", (double)duration / SECOND);
	if (paused > 5 * MILLISECOND)
		g_string_append_printf(after, " (%.2f s paused)", (double)paused / SECOND);
	if (*first->info.host)
		g_string_append_printf(after, " on %s", first->info.host);

	int room = (int)MIN(width_of(account), INT_MAX) - (int)(others->len + after->len);
	g_autofree char *brief = fit_beginning(
		command, CLAMP(room - (int)text_width(path), SHORTEST_COMMAND, LONGEST_COMMAND));
	g_autofree char *file =
		fit_ending(path, MAX(room - (int)text_width(brief), SHORTEST_COMMAND));
	g_autofree char *title = g_strconcat(file, others->str, brief, after->str, NULL);

	print_cut(account, STYLE_BOLD, title);
}

/* Prints as many of the first facts as share a line, unless that takes over `most` lines. */
static bool print_facts(struct account *account, unsigned most)
{
	GPtrArray *facts = account->facts;
	unsigned width = MIN(width_of(account), USUAL_WIDTH), count = 1;

	if (!facts->len || lines_for(account, facts->pdata[0]) > most)
		return false;

	g_autoptr(GString) line = g_string_new(facts->pdata[0]);

	while (count < facts->len &&
	       text_width(line->str) + 2 + text_width(facts->pdata[count]) <= width)
		g_string_append_printf(line, "; %s", (char *)facts->pdata[count++]);
	g_ptr_array_remove_range(facts, 0, count);
	print_item(account, STYLE_PLAIN, line->str, "");
	account->lines_left -= MIN(account->lines_left, lines_for(account, line->str));
	return true;
}

static unsigned count_of(const struct account *account, enum note_rank rank)
{
	unsigned count = 0;

	for_each(note, &account->notes)
		count += note->text && note->rank == rank;
	return count;
}

/* One that has no room here gives its beginning, and is whole beneath the table. */
static void print_warnings(struct account *account)
{
	unsigned others = count_of(account, NOTE_WARNING);

	for_each(note, &account->notes) {
		if (note->rank != NOTE_WARNING || !account->lines_left)
			continue;

		bool is_last_line = account->lines_left == 1;
		g_autofree char *text =
			--others && is_last_line
				? g_strdup_printf("Warning (1 of %u): %s", others + 1, note->text)
				: g_strconcat("Warning: ", note->text, NULL);
		unsigned room = MAX(account->lines_left, others + 1) - others;
		char *stop = lines_for(account, text) > room ? strstr(text, ". ") : NULL;

		if (stop)
			stop[1] = '\0';
		if (lines_for(account, text) > room) {
			print_cut(account, STYLE_HOT, text);
			continue;
		}
		print_item(account, STYLE_HOT, text, "");
		account->lines_left -= lines_for(account, text);
		if (!stop)
			g_clear_pointer(&note->text, g_free);
	}
}

void account_finish_head(struct account *account)
{
	print_warnings(account);
	while (print_facts(account, account->lines_left))
		;
	if ((account->lines_left && !account->no_gap) || account->markdown)
		fputc('\n', account->out);
}

void account_print_head(struct account *account)
{
	print_title(account);
	g_ptr_array_insert(account->facts, 0, account_source(account->profile));
	print_facts(account, UINT_MAX);
	account_finish_head(account);
}

static char *minor_hint(unsigned count)
{
	return g_strdup_printf("%u minor note%s; --all-notes shows %s.", count,
			       count == 1 ? "" : "s", count == 1 ? "it" : "them");
}

void account_print_foot(struct account *account)
{
	unsigned minor = count_of(account, NOTE_MINOR);
	enum note_rank least = account->profile->all_notes ? NOTE_MINOR : NOTE_USUAL;

	if (account->facts->len || minor || count_of(account, NOTE_USUAL) ||
	    count_of(account, NOTE_WARNING))
		fputc('\n', account->out);
	while (print_facts(account, UINT_MAX))
		;
	for (int rank = NOTE_WARNING; rank >= (int)least; rank--) {
		for_each(note, &account->notes) {
			if (!note->text || (int)note->rank != rank)
				continue;

			g_autofree char *text = g_strconcat(
				rank == NOTE_WARNING ? "Warning: " : "Note: ", note->text, NULL);

			print_item(account, rank == NOTE_WARNING ? STYLE_WARM : STYLE_PLAIN, text,
				   "");
		}
	}
	if (minor && least > NOTE_MINOR) {
		g_autofree char *hint = minor_hint(minor);

		print_item(account, STYLE_DIM, hint, "");
	}
}

void account_say_notes(const struct profile *profile)
{
	g_auto(ranked_notes) notes = notes_of(profile);
	unsigned minor = 0;

	for_each(note, &notes) {
		if (note->rank == NOTE_MINOR && !profile->all_notes)
			minor++;
		else
			say("%s", note->text);
	}

	g_autofree char *hint = minor_hint(minor);

	if (minor)
		say("%s", hint);
}

static json_t *notes_json(const struct profile *profile)
{
	g_auto(ranked_notes) notes = notes_of(profile);
	json_t *list = json_array();

	for_each(note, &notes)
		json_array_append_new(list, json_pack("{ss so ss}", "topic", note->topic, "text",
						      json_text(note->text), "rank",
						      note_rank_names[note->rank]));
	return list;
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
			 notes_json(profile), "recordings", files);
}
