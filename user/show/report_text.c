/* Reports for people. */
#include <math.h>

#include "show/account.h"
#include "show/contention.h"
#include "show/labels.h"
#include "show/metrics.h"
#include "show/report.h"
#include "show/text/grid.h"

/* Temporary blocks cost by their number, whatever their size. */
static bool is_shown_by_count(const struct column *column)
{
	return column->kind == KIND_HEAP && !strcmp(column->name, "temporary");
}

static bool has_count_column(const struct groups *groups, const struct column *column)
{
	return groups->columns.count == 1 || column->kind == KIND_HEAP;
}

/* A preset's metrics say what its other events are there for, and take their place. */
static bool is_left_out(const struct report *report, const struct column *column)
{
	return column != report->groups->columns.items && report->metrics->columns.count &&
	       *profile_recording(report->profile, 0)->info.preset &&
	       !report->profile->filter->events;
}

static void add_figure_headings(struct grid *grid, const struct report *report)
{
	const struct groups *groups = report->groups;

	for_each(column, &groups->columns) {
		bool is_cpu_time = groups->columns.count == 1 && column->kind == KIND_SAMPLED &&
				   column->unit == UNIT_NANOSECONDS;

		if (is_left_out(report, column))
			continue;
		if (column_is_breakdown(groups, column)) {
			grid_column(grid, column->name, GRID_NUMBER);
			continue;
		}
		grid_column(grid, "share", GRID_NUMBER);
		if (column == groups->columns.items && column->kind == KIND_SAMPLED)
			grid_column(grid, "+/-", GRID_NUMBER);
		grid_column(grid, is_cpu_time ? "CPU time" : column->name, GRID_NUMBER);
		if (has_count_column(groups, column))
			grid_column(grid, format_counted_things(column), GRID_NUMBER);
		if (has_count_column(groups, column) && column->kind == KIND_SAMPLED &&
		    !groups->grouping.by_count)
			grid_spare_column(grid);
	}
	metrics_add_headings(grid, report->metrics);
}

/* Of the rows that share this row's first `keys` keys. */
static void add_figures(struct grid *grid, const struct report *report, const struct total *total,
			uint32_t row, unsigned keys)
{
	const struct groups *groups = report->groups;

	for_each(column, &groups->columns) {
		if (is_left_out(report, column))
			break;

		bool lacking = metric_table_lacks(report->metrics, row, keys,
						  column - groups->columns.items);
		double percent = total_percent(*total, column->total);

		if (column_is_breakdown(groups, column)) {
			struct short_text figure =
				is_shown_by_count(column)
					? text_count(total->count)
					: format_weight(total->weight, column->unit);

			grid_text(grid, STYLE_PLAIN, total++->count ? figure.text : "-");
			continue;
		}
		grid_format(grid, terminal_heat(percent), total->count ? "%.1f%%" : "-", percent);
		if (column == groups->columns.items && column->kind == KIND_SAMPLED)
			grid_format(grid, STYLE_DIM, total->count ? "%.1f" : "-",
				    column_error(column, percent));
		grid_text(grid, STYLE_PLAIN,
			  total->count ? format_weight(total->weight, column->unit).text
			  : lacking    ? "lacking"
				       : "-");
		if (has_count_column(groups, column))
			grid_text(grid, STYLE_PLAIN, text_count(total->count).text);
		total++;
	}
	metrics_add_cells(grid, report->metrics, row, keys);
}

/* The keys' fields, as text. */
struct wording {
	const struct groups *groups;
	struct report_fields fields;
	struct labels *labels;
};

static bool is_module_beside(const struct report_field *field)
{
	return field->of_owner && !strcmp(field->name, "module");
}

/* The function of a stack's frame. */
static const struct value *function_of(const struct groups *groups, const struct value *frame)
{
	return &groups->dictionary.values.items[frame->owner];
}

static void add_stack_labels(const struct wording *wording, uint32_t row,
			     const struct report_field *field)
{
	const struct dictionary *dictionary = &wording->groups->dictionary;

	for (uint32_t stack = wording->groups->rows.items[row].values[field->key]; stack;
	     stack = dictionary->stacks.items[stack].caller)
		labels_add_value(
			wording->labels, dictionary,
			function_of(
				wording->groups,
				&dictionary->values.items[dictionary->stacks.items[stack].frame]));
}

static void add_labels(const struct wording *wording, uint32_t row,
		       const struct report_field *field)
{
	const struct groups *groups = wording->groups;
	const struct dictionary *dictionary = &groups->dictionary;
	const struct value *value = field_value(groups, row, field);
	const char *text = pool_text(&dictionary->strings, value->text);
	enum key key = groups->grouping.keys[field->key];

	if (is_module_beside(field))
		labels_add_module(wording->labels, text);
	else if (key == KEY_FUNCTION || key == KEY_INLINED)
		labels_add_value(wording->labels, dictionary, value);
	else if (key == KEY_VARIABLE)
		labels_add(wording->labels, value,
			   (struct full_name){ .name = text, .line = value->distinction });
}

static void append_stack(GString *text, const struct wording *wording, uint32_t row,
			 const struct report_field *field)
{
	const struct dictionary *dictionary = &wording->groups->dictionary;
	g_autofree const struct value **frames = groups_frames(wording->groups, row, field->key);

	for (const struct value **frame = frames; *frame; frame++) {
		const char *label = label_of(wording->labels, function_of(wording->groups, *frame));

		if (frame != frames)
			g_string_append_c(text, ';');
		if (label)
			g_string_append(text, label);
		else
			frame_append(text, dictionary, *frame);
	}
}

static void append_value(GString *text, const struct wording *wording, uint32_t row,
			 const struct report_field *field)
{
	const struct groups *groups = wording->groups;
	bool may_be_none = key_table[groups->grouping.keys[field->key]].may_be_none;
	const struct value *value = field_value(groups, row, field);
	const char *label =
		label_of(wording->labels,
			 is_module_beside(field)
				 ? (const void *)pool_text(&groups->dictionary.strings, value->text)
				 : value);
	size_t before = text->len;

	if (label)
		g_string_append(text, label);
	else
		field_append(text, &groups->dictionary, value, field->form);
	if (text->len == before)
		g_string_append(text, field->form == FORM_NUMBER ? "?"
				      : may_be_none		 ? "[none]"
								 : "[unknown]");
}

static void append_field(GString *text, const struct wording *wording, uint32_t row,
			 const struct report_field *field)
{
	(field->form == FORM_STACK ? append_stack : append_value)(text, wording, row, field);
}

static enum grid_fit fit_of(enum field_form form)
{
	static const enum grid_fit fits[] = {
		[FORM_TEXT] = GRID_NAME, [FORM_PATH] = GRID_PATH, [FORM_STACK] = GRID_STACK
	};

	return fits[form];
}

static void add_run_mean(struct grid *grid, const struct groups *groups, uint32_t row)
{
	uint32_t lead = groups_lead_column(groups, row);
	struct run_mean run = groups_run_mean(groups, row, lead);
	double percent = 100 * run.reach / run.mean;

	grid_text(grid, STYLE_PLAIN,
		  format_weight(run.mean, groups->columns.items[lead].unit).text);
	grid_format(grid, STYLE_DIM, isfinite(percent) ? "+/-%.1f%%" : "-", percent);
}

static void add_table(struct grid *grid, const struct report *report, const struct wording *wording)
{
	const struct report_fields *fields = &wording->fields;
	const struct groups *groups = report->groups;
	g_autoptr(GString) text = g_string_new(NULL);

	if (groups->recording_count > 1) {
		grid_column(grid, "a run", GRID_NUMBER);
		grid_column(grid, "95%", GRID_NUMBER);
	}
	for_each(field, fields)
		grid_column(grid, field->name,
			    is_module_beside(field) ? GRID_MODULE : fit_of(field->form));
	for (uint32_t row = 0; row < report->rows; row++) {
		add_figures(grid, report, groups_total(groups, row, 0), row,
			    groups->grouping.key_count);
		if (groups->recording_count > 1)
			add_run_mean(grid, groups, row);
		for_each(field, fields) {
			append_field(g_string_truncate(text, 0), wording, row, field);
			grid_text(grid, field == fields->items ? STYLE_NAME : STYLE_PLAIN,
				  text->str);
		}
	}
}

static bool is_unknown_number(const struct groups *groups, uint32_t row,
			      const struct report_field *field)
{
	return field->form == FORM_NUMBER &&
	       !(field_value(groups, row, field)->known & VALUE_HAS_NUMBER);
}

/* A function with no lines at all gets no row to say so. */
static bool adds_nothing(const struct groups *groups, const struct outline *outline,
			 const struct outline_entry *entry)
{
	return entry->depth && entry->depth + 1 == groups->grouping.key_count &&
	       groups->grouping.keys[entry->depth] == KEY_LINE &&
	       !groups_value(groups, entry->row, entry->depth)->number &&
	       entry[-1].depth < entry->depth &&
	       (entry == array_last(&outline->entries) || entry[1].depth < entry->depth);
}

/* "file:line", "function (module)", "thread (tid)". */
static void append_entry(GString *text, const struct wording *wording,
			 const struct outline_entry *entry)
{
	const struct groups *groups = wording->groups;
	bool is_line = groups->grouping.keys[entry->depth] == KEY_LINE, first = true;

	g_string_printf(text, "%*s", 2 * entry->depth, "");
	for_each(field, &wording->fields) {
		if (field->key != entry->depth ||
		    (!first && !is_line && is_unknown_number(groups, entry->row, field)))
			continue;
		if (first && field->form == FORM_NUMBER)
			g_string_append_printf(text, "%s ", field->name);
		g_string_append(text, first ? "" : is_line ? ":" : " (");
		append_field(text, wording, entry->row, field);
		g_string_append(text, first || is_line ? "" : ")");
		first = false;
	}
}

static enum grid_fit fit_of_entry(enum key key)
{
	return key == KEY_LINE ? GRID_PATH : fit_of(key_table[key].form) ?: GRID_NAME;
}

static void add_outline(struct grid *grid, const struct report *report,
			const struct wording *wording)
{
	const struct groups *groups = report->groups;
	g_autoptr(GString) text = g_string_new(NULL);
	struct outline outline;

	for (unsigned n = 0; n < groups->grouping.key_count; n++)
		g_string_append_printf(text, "%s%s", n ? " > " : "",
				       key_table[groups->grouping.keys[n]].name);
	grid_column(grid, text->str, GRID_NAME);
	outline_build(&outline, groups, report->rows);
	for_each(entry, &outline.entries) {
		if (adds_nothing(groups, &outline, entry))
			continue;
		add_figures(grid, report, &outline.totals.items[entry->first_total], entry->row,
			    entry->depth + 1);
		append_entry(text, wording, entry);
		grid_cell(grid, entry->depth ? STYLE_PLAIN : STYLE_NAME,
			  fit_of_entry(groups->grouping.keys[entry->depth]), text->str);
	}
	outline_free(&outline);
}

static void add_totals(struct account *account, const struct report *report)
{
	g_autofree struct reading *overall = metric_table_read(report->metrics, 0, 0);
	g_autofree char *metrics = readings_text(overall);

	for_each(column, &report->groups->columns) {
		const char *things = format_counted_things(column);

		account_add_fact(account, "%s: %s in %s %.*s", column->name,
				 format_weight(column->total.weight, column->unit).text,
				 text_count(column->total.count).text,
				 (int)strlen(things) - (column->total.count == 1), things);
		if (metrics && column == report->groups->columns.items)
			account_add_fact(account, "%s", metrics);
	}
}

/* Only for the first rows that matter: a long list would bury them. */
static void print_meanings(const struct report *report, const struct wording *wording, FILE *out)
{
	enum { ENOUGH_SENTENCES = 4, LEAST_PERCENT = 3 };
	const struct groups *groups = report->groups;
	g_autoptr(GString) where = g_string_new(NULL), part = g_string_new(NULL);
	unsigned printed = 0;

	for (uint32_t row = 0; row < report->rows && printed < ENOUGH_SENTENCES &&
			       groups_percent(groups, row, 0) >= LEAST_PERCENT;
	     row++) {
		g_autofree struct reading *readings =
			metric_table_read(report->metrics, row, groups->grouping.key_count);

		g_string_truncate(where, 0);
		for (uint32_t key = 0; key < groups->grouping.key_count; key++) {
			append_entry(part, wording,
				     &(struct outline_entry){ .row = row, .depth = key });
			g_string_append_printf(where, "%s%s", key ? ", " : "",
					       part->str + 2 * (size_t)key);
		}
		printed += readings_print_meanings(readings, where->str, out);
	}
}

static void print_table(const struct report *report, FILE *out)
{
	const struct groups *groups = report->groups;
	const struct grouping *grouping = &groups->grouping;
	g_autoptr(labels_t) labels =
		labels_new(report->profile->full_names, grouping_find(grouping, KEY_STACK) < 0);
	struct wording wording = { groups, keys_fields(grouping->keys, grouping->key_count),
				   labels };
	struct grid *grid = grid_new();

	for (uint32_t row = 0; row < report->rows; row++)
		for_each(field, &wording.fields)
			(field->form == FORM_STACK ? add_stack_labels : add_labels)(&wording, row,
										    field);
	if (report->on_screen)
		grid_keep_to_one_line(grid);
	add_figure_headings(grid, report);
	if (report->nested)
		add_outline(grid, report, &wording);
	else
		add_table(grid, report, &wording);
	grid_print(grid, out);
	if (report->rows < groups->rows.count)
		terminal_printf(out, STYLE_DIM,
				"%s more rows; `sepctl report --limit 0` shows all.",
				text_count(groups->rows.count - report->rows).text);
	print_meanings(report, &wording, out);
	contention_print(report->contention, &groups->dictionary, report->profile->full_names, out);
}

void report_print_text(const struct report *report, FILE *out)
{
	const struct groups *groups = report->groups;
	bool of_heap = groups->columns.count && groups->columns.items->kind == KIND_HEAP;
	g_auto(account_t) account = account_begin(report->profile, out);

	add_totals(&account, report);
	account_print_head(&account);
	if (groups->rows.count)
		print_table(report, out);
	else
		terminal_printf(out, STYLE_PLAIN,
				"No samples: nothing %s, or the filters match nothing.",
				of_heap ? "was allocated" : "ran for long enough");
	if (!report->on_screen)
		account_print_foot(&account);
}
