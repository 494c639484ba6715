#include "analyse/outline.h"

struct heading {
	uint32_t parent, value; /* the key */
	uint32_t row, depth;
};

struct building {
	const struct groups *groups;
	const struct outline *outline;
	TABLE(struct heading) headings;
};

/* The headings above a row, and the row's own. */
struct path {
	uint32_t headings[MOST_KEYS];
};

static struct path add_row(struct building *building, struct outline *outline, uint32_t row)
{
	const struct groups *groups = building->groups;
	uint32_t width = groups->columns.count, parent = TABLE_ABSENT;
	struct path path = { 0 };

	for (uint32_t depth = 0; depth < groups->grouping.key_count; depth++) {
		struct heading heading = { .parent = parent,
					   .value = groups->rows.items[row].values[depth],
					   .row = row,
					   .depth = depth };

		parent = path.headings[depth] = table_intern_key(&building->headings, &heading,
								 offsetof(struct heading, row));
		array_resize(&outline->totals, (size_t)building->headings.count * width);
		for (uint32_t column = 0; column < width; column++)
			total_add(&outline->totals.items[parent * width + column],
				  *groups_total(groups, row, column));
	}
	return path;
}

static int in_reading_order(const void *left, const void *right, void *context)
{
	const struct building *building = context;
	const struct path *a = left, *b = right;
	uint32_t width = building->groups->columns.count, depth = 0;

	while (depth + 1 < MOST_KEYS && a->headings[depth] == b->headings[depth])
		depth++;

	const struct total *of_a = &building->outline->totals.items[a->headings[depth] * width];
	const struct total *of_b = &building->outline->totals.items[b->headings[depth] * width];

	if (building->groups->grouping.by_count && of_a->count != of_b->count)
		return COMPARE(of_b->count, of_a->count);
	for (uint32_t column = 0; column < width; column++)
		if (of_a[column].weight != of_b[column].weight)
			return COMPARE(of_b[column].weight, of_a[column].weight);
	return COMPARE(a->headings[depth], b->headings[depth]);
}

void outline_build(struct outline *outline, const struct groups *groups, uint32_t rows)
{
	struct building building = { .groups = groups, .outline = outline };
	g_autofree struct path *paths = g_new(struct path, rows + 1);

	*outline = (struct outline){ 0 };
	for (uint32_t row = 0; row < groups->rows.count; row++)
		paths[MIN(row, rows)] = add_row(&building, outline, row);
	qsort_r(paths, rows, sizeof(*paths), in_reading_order, &building);
	for (uint32_t i = 0; i < rows; i++) {
		for (uint32_t depth = 0; depth < groups->grouping.key_count; depth++) {
			uint32_t at = paths[i].headings[depth];

			if (!i || at != paths[i - 1].headings[depth])
				array_push(&outline->entries,
					   (struct outline_entry){ building.headings.items[at].row,
								   depth,
								   at * groups->columns.count });
		}
	}
	table_free(&building.headings);
}

void outline_free(struct outline *outline)
{
	array_free(&outline->entries);
	array_free(&outline->totals);
}
