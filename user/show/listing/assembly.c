/* A function's instructions with their samples and jumps, and the source lines among them. */
#include <inttypes.h>
#include <string.h>

#include "show/listing/page.h"
#include "show/text/fit.h"

/* A part with this few instructions is shown whole. */
enum { SHORT_PART = 100 };
/* In a longer one, folded library code is shown where an instruction has this much of it all. */
enum { NOTABLE_PERCENT = 2 };
/* Less of a source line than this is not worth showing. */
enum { LEAST_SOURCE = 8 };

#define HIDDEN UINT32_MAX

/* Between two rows, which are numbered in the order of printing. */
struct arrow {
	uint32_t from, to;
};

typedef ARRAY(struct arrow) arrow_list;

struct margin {
	ARRAY(struct margin_row) rows;
	unsigned lanes;
};

enum { MOST_LANES = 8 };
enum { UP = 1, DOWN = 2, RIGHT = 4, LEFT = 8 };
enum tip { TIP_NONE, TIP_TARGET, TIP_UP, TIP_DOWN, TIP_SOURCE };

struct margin_row {
	uint8_t strokes[MOST_LANES]; /* lane 0 is nearest the text */
	uint8_t tip;
	uint32_t targets[MOST_LANES]; /* arrows to one row share a lane; that row, plus one */
};

static int shortest_first(const void *a, const void *b)
{
	const struct arrow *first = a, *second = b;

	return COMPARE(ABS((int64_t)first->to - first->from),
		       ABS((int64_t)second->to - second->from))
		       ?: COMPARE(first->from, second->from);
}

static bool has_room(const struct margin *margin, const struct arrow *arrow, unsigned lane)
{
	for (uint32_t row = MIN(arrow->from, arrow->to); row <= MAX(arrow->from, arrow->to);
	     row++) {
		uint32_t target = margin->rows.items[row].targets[lane];

		if (target && target != arrow->to + 1)
			return false;
	}
	return true;
}

static void lead_to_text(struct margin_row *row, unsigned lane)
{
	row->strokes[lane] |= RIGHT;
	while (lane--)
		row->strokes[lane] |= LEFT | RIGHT;
}

static void lay(struct margin *margin, const struct arrow *arrow, unsigned lane)
{
	uint32_t top = MIN(arrow->from, arrow->to), bottom = MAX(arrow->from, arrow->to);
	struct margin_row *rows = margin->rows.items;

	for (uint32_t row = top; row <= bottom; row++) {
		rows[row].targets[lane] = arrow->to + 1;
		rows[row].strokes[lane] |= (row > top ? UP : 0) | (row < bottom ? DOWN : 0);
	}
	lead_to_text(&rows[top], lane);
	lead_to_text(&rows[bottom], lane);
	rows[arrow->from].tip = rows[arrow->from].tip ?: TIP_SOURCE;
	margin->lanes = MAX(margin->lanes, lane + 1);
}

/* A jump whose target is not printed: `up` or down. */
static void margin_point_away(struct margin *margin, uint32_t row, bool up)
{
	if (margin->rows.items[row].tip != TIP_TARGET)
		margin->rows.items[row].tip = up ? TIP_UP : TIP_DOWN;
}

/* Short arrows are laid first and nearest the text. One that finds no room is left as its ends. */
static void margin_init(struct margin *margin, uint32_t row_count, arrow_list *arrows)
{
	*margin = (struct margin){ 0 };
	array_resize(&margin->rows, row_count);
	array_sort(arrows, shortest_first);
	for_each(arrow, arrows) {
		unsigned lane = 0;

		while (lane < MOST_LANES && !has_room(margin, arrow, lane))
			lane++;
		if (lane < MOST_LANES)
			lay(margin, arrow, lane);
		else
			margin_point_away(margin, arrow->from, arrow->to < arrow->from);
		margin->rows.items[arrow->to].tip = TIP_TARGET;
	}
}

/* Appends lanes + 1 characters: for a row, or for something printed just above it. */
static void margin_draw(const struct margin *margin, uint32_t row, bool above, GString *out)
{
	/* By the sum of UP, DOWN, RIGHT and LEFT, and then by enum tip. */
	static const char *const drawn[] = { " ", "│", "│", "│", "─", "└", "┌", "├", "─", "┘", "┐",
					     "┤", "─", "┴", "┬", "┼", " ", ">", "↑", "↓", "─" };
	const struct margin_row *own = &margin->rows.items[row];

	for (int lane = margin->lanes - 1; lane >= -1; lane--) {
		unsigned shape = lane < 0 ? 16 + own->tip : own->strokes[lane];

		if (above)
			shape = lane >= 0 && shape & UP ? UP : 0;
		g_string_append(out, drawn[shape]);
	}
}

struct excerpt {
	struct listing_page *page;
	const struct annotated_part *part;
	const struct annotated_instruction *rows;
	uint32_t count;
	uint32_t *positions; /* of each row among those printed, or HIDDEN */
	struct margin margin;
	int address_width;
	GString *text;
};

static bool is_notable(const struct annotation *annotation, const struct annotated_instruction *row)
{
	const struct tally *tallies = annotation_tallies(annotation, row->tallies);

	for (uint32_t column = 0; row->folded && column < annotation->annotator->columns.count;
	     column++)
		if (tallies[column].inclusive.weight >
		    annotation->listed->tallies[column].inclusive.weight / 100.0 * NOTABLE_PERCENT)
			return true;
	return row->tallies && !row->folded;
}

/* Returns how many rows are printed. */
static uint32_t choose_rows(struct excerpt *excerpt)
{
	const struct listing *listing = excerpt->page->listing;
	uint32_t reach = 2 * listing->context, printed = 0, marked = 0;
	bool whole = listing->full || excerpt->count <= SHORT_PART;

	for (uint32_t row = 0; row < excerpt->count; row++) {
		if (!whole && !is_notable(excerpt->page->annotation, &excerpt->rows[row]))
			continue;

		uint32_t from = row - MIN(row, reach), end = MIN(excerpt->count, row + reach + 1);

		/* Saying that a row or two are left out takes as much room as showing them. */
		if (from > marked + 2)
			while (marked < from)
				excerpt->positions[marked++] = HIDDEN;
		for (; marked < end; marked++)
			excerpt->positions[marked] = printed++;
	}
	while (marked < excerpt->count)
		excerpt->positions[marked++] = HIDDEN;
	return printed;
}

static void lay_arrows(struct excerpt *excerpt, uint32_t printed)
{
	arrow_list arrows = { 0 }, away = { 0 };

	for (uint32_t row = 0; row < excerpt->count; row++) {
		const struct annotated_instruction *jump = &excerpt->rows[row], *target;

		if (excerpt->positions[row] == HIDDEN ||
		    !(target = annotation_target(excerpt->page->annotation, jump)))
			continue;
		if (target->part == jump->part &&
		    excerpt->positions[target - excerpt->rows] != HIDDEN)
			array_push(&arrows,
				   (struct arrow){ excerpt->positions[row],
						   excerpt->positions[target - excerpt->rows] });
		else
			array_push(&away, (struct arrow){ excerpt->positions[row], target < jump });
	}
	margin_init(&excerpt->margin, printed, &arrows);
	for_each(arrow, &away)
		margin_point_away(&excerpt->margin, arrow->from, arrow->to);
	array_free(&arrows);
	array_free(&away);
}

static unsigned text_start(const struct excerpt *excerpt)
{
	return excerpt->address_width + excerpt->margin.lanes + 3;
}

/* Follows figures, above the row of that number, with the arrows passing beside it. */
static void begin_aside(struct excerpt *excerpt, uint32_t number)
{
	GString *out = excerpt->page->out;

	format_pad(out, excerpt->address_width + 1);
	if (number < excerpt->count && excerpt->positions[number] != HIDDEN)
		margin_draw(&excerpt->margin, excerpt->positions[number], true, out);
	else
		format_pad(out, excerpt->margin.lanes + 1);
	g_string_append_c(out, ' ');
}

/*
 * Ends a row with excerpt->text, which goes on in further lines, above the row `next`, rather than
 * lose a name or a number. Only `source`, which may be NULL, is cut.
 */
static void end_row(struct excerpt *excerpt, uint32_t next, enum style style, const char *source)
{
	struct listing_page *page = excerpt->page;
	unsigned start = text_start(excerpt), room = page_room(page, start);
	g_autofree char *safe = text_printable(excerpt->text->str);
	int indent = 0;

	for (const char *text = safe;;) {
		size_t length = fit_line_length(text, room - indent);

		g_string_printf(excerpt->text, "%*s%.*s", indent, "", (int)length, text);
		text += length + strspn(text + length, " ");
		if (!*text && source && text_width(excerpt->text->str) + LEAST_SOURCE <= room)
			g_string_append_printf(excerpt->text, "  %s", source);
		page_end_row(page, start, style, excerpt->text->str);
		if (!*text)
			break;
		page_figures(page, 0);
		begin_aside(excerpt, next);
		indent = strspn(safe, " ") + 2;
	}
}

/* Stands for the `left_out` rows before row `end`. */
static void print_fold(struct excerpt *excerpt, uint32_t end, uint32_t left_out)
{
	struct listing_page *page = excerpt->page;
	uint32_t columns = page->count_widths.count;
	g_autofree struct tally *sums = g_new0(struct tally, columns);
	bool sampled = false;

	for (const struct annotated_instruction *row = excerpt->rows + end - left_out;
	     row < excerpt->rows + end; row++) {
		sampled |= row->tallies != 0;
		for (uint32_t column = 0; column < columns; column++) {
			tally_add(&sums[column],
				  &annotation_tallies(page->annotation, row->tallies)[column]);
			/* In recursion, one sample is in the totals of several rows. */
			sums[column].inclusive = (struct total){ 0 };
		}
	}
	page_tallies(page, sums);
	g_string_printf(excerpt->text, "... %s instruction%s%s", text_count(left_out).text,
			left_out == 1 ? "" : "s",
			sampled ? " with few samples" : " with no samples");
	begin_aside(excerpt, end);
	end_row(excerpt, end, STYLE_DIM, NULL);
}

static void print_source(struct excerpt *excerpt, uint32_t number)
{
	const struct annotated_instruction *row = &excerpt->rows[number];
	const struct annotation *annotation = excerpt->page->annotation;
	const char *text =
		listing_source_line(excerpt->page->listing, annotation, row->file, row->line);
	g_autofree char *name = g_path_get_basename(annotation->files.items[row->file].path);

	g_string_printf(excerpt->text, "%s:%u", name, row->line);
	if (row->inlined) {
		annotator_append_name(annotation->annotator, row->inlined,
				      g_string_append(excerpt->text, " (inlined "));
		g_string_append_c(excerpt->text, ')');
	}
	page_figures(excerpt->page, 0);
	begin_aside(excerpt, number);
	end_row(excerpt, number, STYLE_NAME, text ? text + strspn(text, " \t") : NULL);
}

static void print_instruction(struct excerpt *excerpt, uint32_t number, bool indented)
{
	const struct annotated_instruction *row = &excerpt->rows[number];
	struct listing_page *page = excerpt->page;

	page_figures(page, row->tallies);
	g_string_append_printf(page->out, "%*" PRIx64 " ", excerpt->address_width, row->address);
	margin_draw(&excerpt->margin, excerpt->positions[number], false, page->out);
	g_string_append_c(page->out, ' ');
	g_string_assign(excerpt->text, indented ? "    " : "");
	annotation_disassemble(page->annotation, row, page->listing->syntax, excerpt->text);
	end_row(excerpt, number + 1, page_heat(page, row->tallies), NULL);
}

static void print_rows(struct excerpt *excerpt, bool with_source)
{
	const struct annotated_instruction *last = NULL;
	uint32_t left_out = 0;

	for (uint32_t number = 0; number < excerpt->count; number++) {
		const struct annotated_instruction *row = &excerpt->rows[number];

		if (excerpt->positions[number] == HIDDEN) {
			left_out++;
			continue;
		}
		if (left_out)
			print_fold(excerpt, number, left_out);
		if (with_source && row->line &&
		    (!last || left_out || last->line != row->line || last->file != row->file))
			print_source(excerpt, number);
		print_instruction(excerpt, number, with_source);
		last = row;
		left_out = 0;
	}
	if (left_out)
		print_fold(excerpt, excerpt->count, left_out);
}

static void print_heading(struct excerpt *excerpt)
{
	const struct annotated_part *part = excerpt->part;
	struct listing_page *page = excerpt->page;
	const struct annotator *annotator = page->annotation->annotator;

	if (*part->symbol &&
	    !text_has_any_prefix(part->symbol, (const char *[]){ "_Z", "_R", NULL }))
		g_string_assign(excerpt->text, part->symbol);
	else
		g_string_printf(excerpt->text, "%s%s",
				label_of(page->listing->titles, page->annotation->listed),
				strstr(part->symbol, ".cold") ?: "");
	if (*part->tier)
		g_string_append_printf(excerpt->text, " (%s)", part->tier);
	if (annotator->totals.count > 1)
		g_string_append_printf(excerpt->text, ", as in %s",
				       annotator_recording(annotator, part->recording)->path);
	g_string_append_c(page->out, '\n');
	page_headings(page);
	g_string_append_printf(page->out, "%*s%*s", excerpt->address_width, "Address",
			       excerpt->margin.lanes + 3, "");
	end_row(excerpt, 0, STYLE_BOLD, NULL);
}

static void print_part(struct listing_page *page, const struct annotated_part *part,
		       bool with_source)
{
	g_autofree uint32_t *positions = g_new(uint32_t, part->end - part->first);
	g_autoptr(GString) text = g_string_new("");
	struct excerpt excerpt = { .page = page,
				   .part = part,
				   .rows = &page->annotation->instructions.items[part->first],
				   .count = part->end - part->first,
				   .positions = positions,
				   .text = text };

	g_string_printf(text, "%" PRIx64, excerpt.rows[excerpt.count - 1].address);
	excerpt.address_width = MAX(text->len, strlen("Address")) + 2;
	lay_arrows(&excerpt, choose_rows(&excerpt));
	print_heading(&excerpt);
	print_rows(&excerpt, with_source);
	if (!part->body->code_size)
		page_line(
			page, STYLE_DIM,
			"The recording does not hold this code, so only the addresses with samples are shown.");
	array_free(&excerpt.margin.rows);
}

void page_assembly(struct listing_page *page, bool with_source)
{
	for_each(part, &page->annotation->parts)
		if (part->end > part->first)
			print_part(page, part, with_source && page->annotation->lines.count);
}
