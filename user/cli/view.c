#include "cli/view.h"

#include "profile/idle.h"
#include "show/report.h"

void view_add_options(struct view *view, struct options *options)
{
	static char by_help[256];
	g_autofree char *keys = g_strjoinv(" ", (char **)key_names());
	const struct option_entry entries[] = {
		OPTION_TEXT("by", "KEY,...", &view->by, by_help),
		OPTION_TEXT("limit", "N", &view->limit_text, "Show this many rows; 0 for all"),
		OPTION_FLAG("flat", &view->flat, "Show several keys side by side, not nested"),
		OPTION_FLAG("by-count", &view->grouping.by_count,
			    "Rank by the number of calls or waits, not their bytes or time"),
		OPTION_FORMAT(&view->format_name),
		{ 0 },
	};

	snprintf(by_help, sizeof(by_help), "Group by: %s", keys);
	command_add_options(options, NULL, entries);
}

bool view_complete(struct view *view, unsigned text_limit, GError **error)
{
	if (!format_parse(view->format_name, &view->format, error) ||
	    !keys_parse(view->by ?: "function", view->grouping.keys, &view->grouping.key_count,
			error))
		return false;
	for (unsigned n = 0; n < view->grouping.key_count; n++)
		demands_add_key(&view->demands, view->grouping.keys[n]);
	view->grouping.offsets_as_names = view->format == FORMAT_TEXT;
	view->limit = view->format == FORMAT_TEXT ? text_limit : 0;
	return !view->limit_text ||
	       text_to_number(view->limit_text, "--limit", 0, UINT32_MAX, &view->limit, error);
}

unsigned view_needs(const struct view *view)
{
	for (unsigned n = 0; n < view->grouping.key_count; n++)
		if (key_table[view->grouping.keys[n]].shows_lines)
			return INPUTS_LINES;
	return 0;
}

void view_set_idle_apart(const struct view *view, struct inputs *inputs)
{
	struct filter *filter = &inputs->filter;

	/* Scripts add up threads' times, and whoever names a thread wants to see it. */
	if (!filter->idle && view->format == FORMAT_TEXT && !filter->threads)
		filter->idle = IDLE_HIDE;
	if (filter->idle == IDLE_HIDE)
		idle_note(&inputs->profile);
}

bool view_print(const struct view *view, struct inputs *inputs, FILE *out, GError **error)
{
	struct profile *profile = &inputs->profile;
	g_auto(groups_t) groups;
	g_auto(metric_table_t) metrics = { 0 };
	g_auto(contention_t) contention = { 0 };

	view_set_idle_apart(view, inputs);
	demands_note(&view->demands, profile);
	if (!groups_init(&groups, profile, &view->grouping, error) ||
	    !metric_table_build(&metrics, &groups, profile, error) ||
	    !contention_find(&contention, &groups.dictionary, profile, error))
		return false;

	struct report report = {
		.groups = &groups,
		.profile = profile,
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
