#include "show/history.h"

#include "analyse/steps.h"
#include "base/text.h"
#include "cli/destination.h"
#include "cli/inputs.h"
#include "system/file.h"

enum { MOST_COMMITS = 10000 };

/* One entry of the directory. */
struct entry {
	char *name;
	GPtrArray *files;
	uint64_t date;
};

static void entry_clear(struct entry *entry)
{
	g_free(entry->name);
	g_ptr_array_unref(entry->files);
}

static void list_matching(const char *directory, const char *pattern, GPtrArray *paths)
{
	g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);

	for (const char *name; entries && (name = g_dir_read_name(entries));)
		if (*name != '.' && text_matches(pattern, name))
			g_ptr_array_add(paths, g_build_filename(directory, name, NULL));
}

/* A recording; the runs of a bench's second command; or a directory of recordings. */
static bool add_entry(GArray *entries, const char *path, GError **error)
{
	static const char *const patterns[] = { "new-*.sep", "new1-*.sep", "*.sep" };
	g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
	const char *name = basename(path);
	bool is_file = g_str_has_suffix(name, ".sep") && !g_file_test(path, G_FILE_TEST_IS_DIR);

	if (is_file)
		g_ptr_array_add(files, g_strdup(path));
	for (size_t i = 0; !files->len && i < G_N_ELEMENTS(patterns); i++)
		list_matching(path, patterns[i], files);
	if (!files->len)
		return true;

	g_autoptr(recording_t) first = recording_open_without_code(files->pdata[0], error);

	if (!first)
		return false;

	struct entry entry = { g_strndup(name, strlen(name) - is_file * strlen(".sep")),
			       g_steal_pointer(&files), first->info.wall_clock };

	g_array_append_val(entries, entry);
	return true;
}

static int by_name(const void *left, const void *right)
{
	return strverscmp(((const struct entry *)left)->name, ((const struct entry *)right)->name);
}

static int by_date(const void *left, const void *right)
{
	return COMPARE(((const struct entry *)left)->date, ((const struct entry *)right)->date)
		       ?: by_name(left, right);
}

/* Such as "0042-1f3a9c", "r007" or "v1.2": the same prefix, and then a whole number. */
static bool are_numbered(const GArray *entries)
{
	const char *first = g_array_index(entries, struct entry, 0).name;
	size_t prefix = strcspn(first, "0123456789");

	for (unsigned i = 0; i < entries->len; i++) {
		const char *name = g_array_index(entries, struct entry, i).name;
		size_t digits =
			strncmp(name, first, prefix) ? 0 : strspn(name + prefix, "0123456789");

		if (!digits || g_ascii_isalpha(name[prefix + digits]))
			return false;
	}
	return true;
}

static bool list_entries(const char *directory, GArray *entries, GError **error)
{
	g_autoptr(GDir) readable = g_dir_open(directory, 0, error);
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

	if (!readable)
		return false;
	list_matching(directory, "*", paths);
	if (paths->len > MOST_COMMITS)
		return fail(error, "%s has over %d entries; move the oldest away", directory,
			    MOST_COMMITS);
	for (unsigned i = 0; i < paths->len; i++)
		if (!add_entry(entries, paths->pdata[i], error))
			return false;
	if (entries->len < SHORTEST_SERIES)
		return fail(
			error,
			"%s has recordings of %u commits, and telling a change from noise takes %d; `sepctl compare` takes two",
			directory, entries->len, SHORTEST_SERIES);
	g_array_sort(entries, are_numbered(entries) ? by_name : by_date);
	return true;
}

static int run(const struct command *command, int argc, char **argv, GError **error)
{
	static const char *const formats[] = { "text", "json", "html", NULL };
	static __typeof__(history_print_text) *const printers[] = { history_print_text,
								    history_print_json,
								    history_print_page };
	g_auto(inputs_t) inputs = { 0 };
	g_auto(destination_t) destination = { 0 };
	g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(struct entry));
	g_autoptr(GPtrArray) files = g_ptr_array_new_null_terminated(0, NULL, TRUE);
	const char *format_name = NULL, *typed_confidence = "95";
	bool same_work = false;
	double confidence;
	int format;
	const struct option_entry table[] = {
		OPTION_TEXT("format", "FORMAT", &format_name,
			    "text, json, or html for a page of charts"),
		OPTION_TEXT("confidence", "PERCENT", &typed_confidence,
			    "That no change at all is false (95)"),
		OPTION_FLAG("same-work", &same_work,
			    "Compare whole runs, even if they seem to differ in their work"),
		{ 0 },
	};
	g_autoptr(options_t) options = command_options(command, table);

	g_array_set_clear_func(entries, (GDestroyNotify)entry_clear);
	destination_add_options(&destination, options);
	inputs_add_options(&inputs, options);
	if (!command_parse(options, &argc, &argv, error) ||
	    !text_to_choice(format_name
				    ?: g_str_has_suffix(destination.path ?: "", ".html") ? "html"
											 : "text",
			    "--format", formats, &format, error) ||
	    !text_to_percent(typed_confidence, "--confidence", 50, 99.999, &confidence, error))
		return ERROR_USAGE;
	if (argc != 2)
		return fail_usage(
			error, "give one directory, with a bench or a recording for each commit");
	if (!list_entries(argv[1], entries, error))
		return ERROR_FAILED;

	g_autofree struct commit *commits = g_new(struct commit, entries->len);
	g_auto(history_t) history = { &inputs.profile, commits, entries->len,
				      .risk = 1 - confidence / 100 };

	for (unsigned i = 0; i < entries->len; i++) {
		const struct entry *entry = &g_array_index(entries, struct entry, i);

		commits[i] = (struct commit){ entry->name, files->len, entry->files->len };
		g_ptr_array_extend(files, entry->files, NULL, NULL);
	}

	MANY_FILES;

	inputs.output = destination.path;
	if (!destination_open(&destination, error) ||
	    !inputs_open(&inputs, (char **)files->pdata, 0, error))
		return ERROR_FAILED;
	if (inputs.profile.matches_nothing)
		return fail(error, "%s", inputs_note(&inputs, "filter"));
	if (!history_find_shifts(&history, same_work, error))
		return ERROR_FAILED;
	printers[format](&history, destination.stream);
	return !destination_finish(&destination, error);
}

const struct command history_command = {
	.name = "history",
	.arguments = "DIRECTORY",
	.summary = "Find the commits at which benchmarks became faster or slower",
	.example = "sepctl history results/",
	.run = run,
};
