#include "analyse/live_bytes.h"
#include "base/embed.h"
#include "base/parallel.h"
#include "show/account.h"
#include "show/comparison.h"
#include "show/html/parts.h"
#include "store/facts.h"

enum { HEAP_INTERVALS = 400, COMPARED_ROWS = 200 };

extern const struct embedded embedded_page_opening, embedded_page_style, embedded_page_script;

static json_t *versions_of(const struct page_request *request)
{
	json_t *versions = json_array();

	for (unsigned n = 0, runs; n < request->recording_count; n += runs) {
		const struct recording *first = request->recordings[n];

		for (runs = 1; n + runs < request->recording_count &&
			       request->versions[n + runs] == request->versions[n];)
			runs++;
		json_array_append_new(
			versions,
			json_pack("{so si}", "name",
				  json_text(request->comparison_count ? fact_text(first, "command")
								      : first->path),
				  "runs", runs));
	}
	return versions;
}

static json_t *heap_of(const struct page_request *request)
{
	struct recording *first = request->recordings[0];
	json_t *series = json_array();
	live_intervals intervals = { 0 };

	if (!strcmp(fact_text(first, "source"), "heap"))
		live_bytes_find(first, request->filter, HEAP_INTERVALS, &intervals, NULL);
	for_each(interval, &intervals)
		json_array_append_new(series, json_pack("[II]", (json_int_t)interval->start,
							(json_int_t)interval->live));
	array_free(&intervals);
	return series;
}

/* "<" occurs only inside strings, where its escape keeps any name from ending the element. */
static int write_escaped(const char *piece, size_t size, void *out)
{
	for (const char *end = piece + size, *bracket; piece < end; piece = bracket + 1) {
		bracket = memchr(piece, '<', end - piece) ?: end;
		fwrite_unlocked(piece, 1, bracket - piece, out);
		if (bracket < end)
			fputs_unlocked("\\u003c", out);
	}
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

struct halves {
	json_t *data;
	const struct page_request *request;
	struct page_code *code;
	GError **error;
	bool gathered;
};

static void gather_half(void *context, uint32_t i)
{
	struct halves *halves = context;

	if (i)
		page_code_disassemble(halves->code);
	else
		halves->gathered = page_samples_gather(halves->data, halves->request, halves->code,
						       halves->error);
}

bool page_write(const struct page_request *request, FILE *out, unsigned *source_files,
		GError **error)
{
	g_autoptr(json_t) data = json_object();
	struct page_code code;
	struct halves halves = { data, request, &code, error };

	if (page_code_gather(&code, request, error))
		parallel_for(2, gather_half, &halves);
	if (halves.gathered) {
		json_t *comparisons = json_array();

		for (unsigned i = 0; i < request->comparison_count; i++)
			json_array_append_new(comparisons, comparison_json(request->comparisons[i],
									   COMPARED_ROWS));
		json_object_update_new(
			data, json_pack("{so so so so sO sO si si}", "account",
					account_json(request->recordings, request->recording_count,
						     request->filter),
					"versions", versions_of(request), "comparisons",
					comparisons, "heap", heap_of(request), "functions",
					code.functions, "files", code.files, "spots",
					code.spot_count, "sourceFiles", code.source_files));
		write_page(data, out);
	}
	*source_files = code.source_files;
	page_code_free(&code, request->recording_count);
	return halves.gathered;
}
