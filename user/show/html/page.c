#include "base/embed.h"
#include "base/short_names.h"
#include "base/text.h"
#include "show/account.h"
#include "show/html/parts.h"
#include "store/command_line.h"

extern const struct embedded embedded_page_opening, embedded_page_style, embedded_page_script;

/* A page holds no fact that it does not show, so its author sees all that is shared. */
static json_t *only(json_t *object, const char *const *shown)
{
	const char *key;
	json_t *value;
	void *next;

	json_object_foreach_safe(object, next, key, value) if (!g_strv_contains(shown, key))
		json_object_del(object, key);
	return object;
}

static json_t *account_of(const struct profile *runs)
{
	static const char *const shown[] = { "date",   "duration", "host", "cpu",
					     "kernel", "stacks",   NULL };
	json_t *account = account_json(runs);
	json_t *facts;
	size_t n;

	json_array_foreach(json_object_get(account, "recordings"), n, facts)
		only(facts, n ? (const char *[]){ "duration", NULL } : shown);
	return account;
}

/* A bench's versions go by the names of their files, and recordings by the ends of their paths. */
static char *version_name(const struct page_request *request, const char *const *endings,
			  unsigned run)
{
	const char *name = endings[run];

	if (request->is_bench)
		return g_strndup(basename(name), strcspn(basename(name), "-"));
	for (unsigned n = 0; n < run; n++)
		if (!strcmp(endings[n], name))
			return g_strdup_printf("%s (%u)", name, run + 1);
	return g_strdup(name);
}

static json_t *versions_of(const struct page_request *request)
{
	unsigned count = request->profile->runs.count;
	g_autofree const char **paths = g_new(const char *, count);
	json_t *versions = json_array();

	for (unsigned n = 0; n < count; n++)
		paths[n] = profile_recording(request->profile, n)->path;

	g_autofree const char **endings = short_paths(paths, count);

	for (unsigned first = 0, end = 1; first < count; first = end++) {
		struct profile runs = *request->profile;
		g_autofree char *name = version_name(request, endings, first);

		while (end < count && request->versions[end] == request->versions[first])
			end++;

		g_autofree struct run *own =
			g_memdup2(runs.runs.items + first, (end - first) * sizeof(*own));

		runs.runs.items = own;
		runs.runs.count = end - first;
		for_each(run, &runs.runs)
			run->number -= first;
		json_array_append_new(
			versions,
			json_pack("{so so si si so}", "name", json_text(name), "command",
				  json_text(recording_command(profile_recording(&runs, 0))),
				  "firstRun", first, "runs", end - first, "account",
				  account_of(&runs)));
	}
	return versions;
}

/* "<" occurs only inside strings, where its escape keeps any name from ending the element. */
static void write_without_brackets(const char *piece, size_t size, FILE *out)
{
	for (const char *end = piece + size, *bracket; piece < end; piece = bracket + 1) {
		bracket = memchr(piece, '<', end - piece) ?: end;
		fwrite_unlocked(piece, 1, bracket - piece, out);
		if (bracket < end)
			fputs_unlocked("\\u003c", out);
	}
}

/* Characters that would turn the text around them are spelled out, as in a terminal. */
static int write_escaped(const char *piece, size_t size, void *out)
{
	uint8_t bits = 0;

	/* Without this short cut, a page of gcc and Python takes 80% more instructions. */
	for (size_t i = 0; i < size; i++)
		bits |= piece[i];
	if (bits < 0x80) {
		write_without_brackets(piece, size, out);
		return 0;
	}

	/* JSON's own escapes come as pieces of their own, so every backslash here is new. */
	g_autofree char *text = g_strndup(piece, size), *printable = text_printable(text);
	g_autoptr(GString) safe = g_string_new(printable);

	g_string_replace(safe, "\\", "\\\\", 0);
	write_without_brackets(safe->str, safe->len, out);
	return 0;
}

static void write_page(const json_t *data, FILE *out)
{
	fprintf(out, "%s<style>\n%s</style>\n<script type=\"application/json\" id=\"data\">",
		embedded_page_opening.bytes, embedded_page_style.bytes);
	json_dump_callback(data, write_escaped, out, JSON_COMPACT | JSON_REAL_PRECISION(9));
	fprintf(out, "</script>\n<script>\n\"use strict\";\n%s</script>\n</body>\n</html>\n",
		embedded_page_script.bytes);
}

static bool gather(struct page *page, GError **error)
{
	const struct page_request *request = page->request;

	if ((page->identities && !identities_init(page->identities, request->profile, error)) ||
	    !page_code_gather(&page->code, request, error) || !page_samples_gather(page, error) ||
	    !page_heap_gather(page, error))
		return false;
	page_values_finish(page->values);
	json_object_set_new(page->data, "assembly",
			    page_deflate(page->code.assembly->str, page->code.assembly->len));
	json_object_update_new(
		page->data,
		json_pack("{sO so so so sO sO si si}", "packed", page->packed, "versions",
			  versions_of(request), "comparisons", page_verdicts(request),
			  "notCompared", json_text(request->not_compared ?: ""), "listings",
			  page->code.functions, "files", page->code.files, "instructionCount",
			  page->code.instruction_count, "sourceFiles", page->code.source_files));
	return true;
}

bool page_write(const struct page_request *given, FILE *out, unsigned *source_files, GError **error)
{
	g_autoptr(json_t) data = json_object(), packed = json_object();
	struct filter filter = *given->profile->filter;
	struct profile profile = *given->profile;
	struct page_request request = *given;
	struct identities identities = { 0 };
	struct page page = { .request = &request,
			     .data = data,
			     .packed = packed,
			     .identities =
				     given->versions[profile.runs.count - 1] ? &identities : NULL };

	filter.fold_libraries = true;
	filter.system_calls = request.keys[KEY_SYSCALL];
	filter.find_benchmarks = request.keys[KEY_BENCHMARK];
	profile.filter = &filter;
	request.profile = &profile;
	page.calls = page_calls_new(&page);
	page.values = page_values_new(&page);

	bool gathered = gather(&page, error);

	if (gathered)
		write_page(data, out);
	*source_files = page.code.source_files;
	page_values_free(page.values);
	page_calls_free(page.calls);
	if (page.stacks.nodes.count)
		stacks_free(&page.stacks);
	page_code_free(&page.code, profile.runs.count);
	if (page.identities)
		identities_free(&identities);
	return gathered;
}
