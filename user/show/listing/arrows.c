#include "show/listing/arrows.h"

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

void margin_point_away(struct margin *margin, uint32_t row, bool up)
{
	if (margin->rows.items[row].tip != TIP_TARGET)
		margin->rows.items[row].tip = up ? TIP_UP : TIP_DOWN;
}

void margin_init(struct margin *margin, uint32_t row_count, arrow_list *arrows)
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

void margin_free(struct margin *margin)
{
	array_free(&margin->rows);
}

void margin_draw(const struct margin *margin, uint32_t row, bool above, GString *out)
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
