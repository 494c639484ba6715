#include "analyse/live_bytes.h"
#include "base/embed.h"

#include "base/text.h"
#include "show/account.h"
#include "show/comparison.h"
#include "show/html/parts.h"

enum { HEAP_INTERVALS = 400, COMPARED_ROWS = 200 };

extern const struct embedded embedded_page_opening, embedded_page_style, embedded_page_script;

static json_t *versions_of(const struct page_request *request)
{
	json_t *versions = json_array();

	for (unsigned n = 0, runs; n < request->profile->runs.count; n += runs) {
		const struct recording *first = profile_recording(request->profile, n);

		for (runs = 1; n + runs < request->profile->runs.count &&
			       request->versions[n + runs] == request->versions[n];)
			runs++;
		json_array_append_new(versions, json_pack("{so si}", "name",
							  json_text(request->comparison_count
									    ? first->info.command
									    : first->path),
							  "runs", runs));
	}
	return versions;
}

static bool add_heap(json_t *data, const struct page_request *request, GError **error)
{
	struct run *first = request->profile->runs.items;
	json_t *series = json_array();
	live_intervals intervals = { 0 };
	bool read =
		first->recording->info.source != RUN_HEAP ||
		live_bytes_find(first, request->profile->filter, HEAP_INTERVALS, &intervals, error);

	for_each(interval, &intervals)
		json_array_append_new(series, json_pack("[II]", (json_int_t)interval->start,
							(json_int_t)interval->live));
	array_free(&intervals);
	json_object_set_new(data, "heap", series);
	return read;
}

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

static json_t *account_of(const struct page_request *request)
{
	static const char *const shown[] = { "command", "date",	  "duration", "host",
					     "cpu",	"kernel", "stacks",   NULL };
	json_t *account = account_json(request->profile);
	json_t *facts;
	size_t n;

	json_array_foreach(json_object_get(account, "recordings"), n, facts)
		only(facts, n ? (const char *[]){ NULL } : shown);
	return account;
}

static json_t *comparisons_of(const struct page_request *request)
{
	static const char *const shown[] = { "base",	 "new",	   "confidence_percent",
					     "warnings", "totals", "rows",
					     "per",	 NULL };
	json_t *comparisons = json_array();

	for (unsigned i = 0; i < request->comparison_count; i++) {
		json_t *comparison = comparison_json(request->comparisons[i], COMPARED_ROWS);

		json_object_del(json_object_get(comparison, "base"), "runs");
		json_object_del(json_object_get(comparison, "new"), "runs");
		json_array_append_new(comparisons, only(comparison, shown));
	}
	return comparisons;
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

bool page_write(const struct page_request *request, FILE *out, unsigned *source_files,
		GError **error)
{
	g_autoptr(json_t) data = json_object();
	struct page_code code;
	bool gathered = page_code_gather(&code, request, error) &&
			page_samples_gather(data, request, &code, error) &&
			add_heap(data, request, error);

	if (gathered) {
		json_object_update_new(
			data, json_pack("{so so so sO sO si si}", "account", account_of(request),
					"versions", versions_of(request), "comparisons",
					comparisons_of(request), "listings", code.functions,
					"files", code.files, "instructionCount",
					code.instruction_count, "sourceFiles", code.source_files));
		write_page(data, out);
	}
	*source_files = code.source_files;
	page_code_free(&code, request->profile->runs.count);
	return gathered;
}
