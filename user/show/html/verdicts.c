/* What `sepctl compare` says of each later version, by function and by line. */
#include "show/comparison.h"
#include "show/html/parts.h"

enum { MOST_FUNCTIONS = 300, MOST_LINES = 1500 };

static json_t *line_of(const struct source_line *line, bool with_source)
{
	return line->line
		       ? json_pack("{so si so}", "file", json_text(line->file), "line", line->line,
				   "text", json_text(with_source && line->text ? line->text : ""))
		       : json_null();
}

/* The first `most` of each event, which are those with verdicts and then the heaviest. */
static json_t *rows_of(const struct comparison *comparison, unsigned most, bool with_source)
{
	json_t *rows = json_array();

	for_each(row, &comparison->rows) {
		if (!row->change.is_measured ||
		    (row - comparison->rows.items >= most && (row - most)->column == row->column))
			continue;

		json_t *object = comparison_change_json(&row->change);

		json_object_update_new(object, json_pack("{so so so}", "function",
							 json_text_or_null(row->function), "module",
							 json_text(row->module ?: ""), "file",
							 json_text(row->file ?: "")));
		if (comparison->how.by == COMPARE_BY_LINE)
			json_object_set_new(object, "lines",
					    json_pack("[oo]",
						      line_of(&row->lines[BASE], with_source),
						      line_of(&row->lines[NEW], with_source)));
		json_array_append_new(rows, object);
	}
	return rows;
}

json_t *page_verdicts(const struct page_request *request)
{
	json_t *all = json_array();

	for (unsigned i = 0; request->by_line && i < request->by_line->len; i++) {
		const struct comparison *comparison = request->by_function->pdata[i];
		json_t *totals = json_array(), *warnings = json_array(), *notes = json_array();

		for_each(total, &comparison->totals)
			if (total->is_measured)
				json_array_append_new(totals, comparison_change_json(total));
		for_each(note, &comparison->notes)
			json_array_append_new(comparison_is_undermined(comparison, note) ? warnings
											 : notes,
					      json_text(note->text));
		json_array_append_new(
			all, json_pack("{sf sf sb ss so so so so so si si}", "confidence",
				       100 * (1 - comparison->how.risk), "margin",
				       comparison->how.margin, "judged", !comparison->obstacle,
				       "per", comparison->per ?: "", "warnings", warnings, "notes",
				       notes, "totals", totals, "rows",
				       rows_of(comparison, MOST_FUNCTIONS, false), "lines",
				       rows_of(request->by_line->pdata[i], MOST_LINES,
					       request->with_source),
				       "mostRows", MOST_FUNCTIONS, "mostLines", MOST_LINES));
	}
	return all;
}
