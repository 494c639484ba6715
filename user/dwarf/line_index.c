#include "dwarf/line_index.h"

#include "base/parallel.h"
#include "base/sort.h"
#include "dwarf/line_table.h"

struct indexed_table {
	uint64_t offset;
	struct line_table *lines; /* NULL until it is needed */
	struct ranges sequences;
	bool needs_unit;
};

struct line_index {
	struct debug_sections *sections;
	uint64_t lowest_code;
	const uint64_t *expected;
	uint32_t expected_count;
	ARRAY(struct indexed_table) tables;
	struct ranges code; /* the values are positions in `tables` */
};

static struct line_table *open_table(struct line_index *index, struct indexed_table *table)
{
	if (!table->lines)
		table->lines = line_table_open(&index->sections->whole, table->offset, NULL,
					       index->lowest_code);
	return table->lines;
}

static bool is_expected(const struct line_index *index, const struct range *range)
{
	uint32_t before = count_up_to(index->expected, index->expected_count, sizeof(uint64_t),
				      range->end - 1);

	return before && index->expected[before - 1] >= range->start;
}

static void survey(void *context, uint32_t i)
{
	struct line_index *index = context;
	struct indexed_table *table = &index->tables.items[i];
	bool keep = false;

	for_each(range, &line_table_sequences(open_table(index, table))->list) {
		ranges_add(&table->sequences, range->start, range->end, i);
		keep = keep || is_expected(index, range);
	}
	table->needs_unit = table->sequences.list.count && !line_table_stands_alone(table->lines);
	if (!keep)
		line_table_close(g_steal_pointer(&table->lines));
}

/* False if the section is damaged, or begins with a table of an older version. */
static bool list_tables(struct line_index *index)
{
	struct cursor section = index->sections->whole.parts[DEBUG_LINE];

	while (cursor_left(&section)) {
		uint64_t offset = cursor_offset(&section);
		unsigned offset_size;
		struct cursor table = dwarf_take_unit(&section, &offset_size);

		if (!offset && cursor_u16(&table) < 5)
			return false;
		array_push(&index->tables, (struct indexed_table){ offset });
	}
	return index->tables.count && !section.overrun;
}

static bool survey_all(struct line_index *index)
{
	bool stand_alone = true;

	parallel_for(index->tables.count, survey, index);
	for_each(table, &index->tables) {
		for_each(range, &table->sequences.list) {
			array_push(&index->code.list, *range);
			stand_alone &= !table->needs_unit;
		}
		ranges_free(&table->sequences);
	}
	ranges_sort(&index->code);
	return stand_alone;
}

struct line_index *line_index_open(struct elf_file *file, const uint64_t *expected, uint32_t count)
{
	struct line_index *index = g_new(struct line_index, 1);

	*index = (struct line_index){ debug_sections_read_lines(file), elf_file_lowest_code(file),
				      expected, count };
	if (!index->sections->damaged && !elf_file_changed(file) && list_tables(index) &&
	    survey_all(index))
		return index;
	line_index_close(index);
	return NULL;
}

void line_index_close(struct line_index *index)
{
	if (!index)
		return;
	for_each(table, &index->tables)
		if (table->lines)
			line_table_close(table->lines);
	array_free(&index->tables);
	ranges_free(&index->code);
	debug_sections_free(index->sections);
	g_free(index);
}

bool line_index_find(struct line_index *index, uint64_t address, struct position *position,
		     uint64_t *end)
{
	const struct range *range = ranges_find(&index->code, address);
	struct source_name file;
	uint32_t line;

	*end = range ? range->end : ranges_next_start(&index->code, address);
	if (!range || !line_table_find(open_table(index, &index->tables.items[range->value]),
				       address, &file, &line, end))
		return false;
	*position = (struct position){ .file = file.path, .line = line, .md5 = file.md5 };
	return true;
}
