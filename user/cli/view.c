#include "cli/view.h"

#include "show/report.h"
#include "store/facts.h"

void view_add_options(struct view *view, GOptionContext *options)
{
	static char by_help[256];
	g_autofree char *keys = g_strjoinv(" ", (char **)key_names);
	const GOptionEntry entries[] = {
		{ "by", 0, 0, G_OPTION_ARG_STRING, &view->by, by_help, "KEY,..." },
		{ "limit", 0, 0, G_OPTION_ARG_STRING, &view->limit_text,
		  "Show this many rows; 0 for all", "N" },
		{ "flat", 0, 0, G_OPTION_ARG_NONE, &view->flat,
		  "Show several keys side by side, not nested" },
		{ "by-count", 0, 0, G_OPTION_ARG_NONE, &view->by_count,
		  "Rank by the number of calls or waits, not their bytes or time" },
		{ "format", 0, 0, G_OPTION_ARG_STRING, &view->format_name, "text, csv or json",
		  "FORMAT" },
		{ 0 },
	};

	snprintf(by_help, sizeof(by_help), "Group by: %s", keys);
	g_option_context_add_main_entries(options, entries, NULL);
}

bool view_complete(struct view *view, unsigned text_limit, GError **error)
{
	if (!format_parse(view->format_name, &view->format, error) ||
	    !keys_parse(view->by ?: "function", view->grouping.keys, &view->grouping.key_count,
			error))
		return false;
	for (unsigned n = 0; n < view->grouping.key_count; n++)
		demands_add_key(&view->demands, view->grouping.keys[n]);
	view->grouping.by_count = view->by_count;
	view->limit = view->format == FORMAT_TEXT ? text_limit : 0;
	return !view->limit_text ||
	       text_to_number(view->limit_text, "--limit", 0, UINT32_MAX, &view->limit, error);
}

unsigned view_needs(const struct view *view)
{
	for (unsigned n = 0; n < view->grouping.key_count; n++)
		if (key_needs(view->grouping.keys[n]))
			return INPUTS_LINES;
	return 0;
}

bool view_check_plan(const struct view *view, const struct plan *plan, GError **error)
{
	return demands_check_plan(&view->demands, plan, error);
}

bool view_print(const struct view *view, const struct inputs *inputs, FILE *out, GError **error)
{
	g_auto(groups_t) groups;

	demands_note(&view->demands, inputs->recordings.items, inputs->recordings.count,
		     &inputs->filter);
	groups_init(&groups, &view->grouping);
	groups.dictionary.offsets_as_names = view->format == FORMAT_TEXT;
	for_each(recording, &inputs->recordings)
		if (!groups_add(&groups, *recording, &inputs->filter, error))
			return false;
	groups_sort(&groups);

	g_auto(metric_table_t) metrics = { 0 };
	g_auto(contention_t) contention = { 0 };

	if (!metric_table_build(&metrics, &groups, inputs->recordings.items,
				inputs->recordings.count, &inputs->filter, error) ||
	    !contention_find(&contention, &groups.dictionary, inputs->recordings.items,
			     inputs->recordings.count, &inputs->filter, error))
		return false;

	struct report report = {
		&groups,
		inputs->recordings.items,
		inputs->recordings.count,
		&inputs->filter,
		.rows = MIN(view->limit ?: UINT32_MAX, groups.rows.count),
		.nested = view->grouping.key_count > 1 && !view->flat,
		.metrics = &metrics,
		.contention = &contention,
	};

	if (view->format == FORMAT_JSON)
		report_print_json(&report, out);
	else if (view->format == FORMAT_CSV)
		report_print_csv(&report, out);
	else
		report_print_text(&report, out);
	return true;
}

void view_free(struct view *view)
{
	g_free(view->by);
	g_free(view->limit_text);
	g_free(view->format_name);
}
