#include "elf/go_table.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

/* The 32-bit words of a function's record. */
enum { WORD_NAME = 1, WORD_FILES = 5, WORD_LINES = 6, WORD_UNIT = 8 };
/* Go's own linker leaves no more than this after the last function. */
enum { MOST_PADDING = 64 };

static struct cursor from(struct cursor cursor, uint64_t offset)
{
	cursor_take(&cursor, offset);
	return cursor;
}

static uint32_t word_at(struct cursor cursor, uint64_t word)
{
	cursor_take(&cursor, 4 * word);
	return cursor_u32(&cursor);
}

static const char *string_at(struct cursor cursor, uint64_t offset)
{
	cursor_take(&cursor, offset);
	return cursor_string(&cursor);
}

/* The index has a start and a record's offset for each function, and then the last one's end. */
static uint64_t start_of(const struct go_table *table, uint64_t function)
{
	return table->text + word_at(table->functions, 2 * function);
}

static struct cursor record_of(const struct go_table *table, uint64_t function)
{
	return from(table->functions, word_at(table->functions, 2 * function + 1));
}

struct go_table go_table_read(struct elf_file *file)
{
	GElf_Shdr header;
	bool found = elf_file_section(file, ".gopclntab", &header) ||
		     elf_file_section(file, ".data.rel.ro.gopclntab", &header);
	const uint8_t *bytes = found ? elf_file_read(file, header.sh_offset, header.sh_size) : NULL;
	struct cursor whole = cursor_over(bytes, bytes ? header.sh_size : 0), head = whole;
	uint32_t magic = cursor_u32(&head), word_size = cursor_u32(&head) >> 24;
	uint64_t count = cursor_u64(&head);
	struct go_table table = { 0 };

	if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || word_size != 8)
		return table;
	cursor_u64(&head); /* the number of files */
	table.text = cursor_u64(&head);
	table.names = from(whole, cursor_u64(&head));
	table.units = from(whole, cursor_u64(&head));
	table.files = from(whole, cursor_u64(&head));
	table.values = from(whole, cursor_u64(&head));
	table.functions = from(whole, cursor_u64(&head));
	if (count >= MIN(cursor_left(&table.functions) / 8, UINT32_MAX))
		return table;
	/* Where the start is left to the loader, it is the section's, if that holds nothing else.
	 */
	if (!table.text && elf_file_section(file, ".text", &header) &&
	    header.sh_size - start_of(&table, count) <= MOST_PADDING)
		table.text = header.sh_addr;
	table.count = table.text ? count : 0;
	return table;
}

void go_table_add_functions(const struct go_table *table, struct symbol_table *symbols)
{
	for (uint32_t i = 0; i < table->count; i++) {
		uint64_t start = start_of(table, i), end = start_of(table, i + 1);
		const char *name = string_at(table->names, word_at(record_of(table, i), WORD_NAME));

		if (*name && start < end)
			symbol_table_add(symbols,
					 (struct symbol){ start, end - start, name, GO_SOURCE,
							  SYMBOL_TYPED | SYMBOL_DIRECT });
	}
}

/* A series of steps in the value, each with the bytes of code for which it then holds. Or -1. */
static int32_t value_at(const struct go_table *table, struct go_series *series, uint32_t function,
			unsigned word, uint64_t address, uint64_t *end)
{
	uint32_t offset = word_at(record_of(table, function), word);
	uint64_t first = start_of(table, function);

	if (!offset)
		return -1;
	if (!series->to || series->function != function || address < series->from)
		*series = (struct go_series){ from(table->values, offset), first, first, function,
					      -1 };
	while (series->to <= address) {
		uint64_t step = cursor_varint(&series->steps);

		if (series->steps.overrun || (!step && series->to != first)) {
			series->to = 0;
			return -1;
		}
		series->value += (step >> 1) ^ -(step & 1);
		series->from = series->to;
		series->to += cursor_varint(&series->steps);
	}
	*end = MIN(*end, series->to);
	return (int32_t)series->value;
}

const char *go_table_line(struct go_table *table, uint64_t address, uint32_t *line, uint64_t *end)
{
	uint32_t low = 0, high = table->count;

	if (!high || address < start_of(table, low) || address >= start_of(table, high))
		return NULL;
	while (high - low > 1) {
		uint32_t middle = low + (high - low) / 2;

		*(start_of(table, middle) <= address ? &low : &high) = middle;
	}

	int32_t file = value_at(table, &table->file, low, WORD_FILES, address, end);
	int32_t number = value_at(table, &table->line, low, WORD_LINES, address, end);
	uint64_t unit = word_at(record_of(table, low), WORD_UNIT);

	if (file < 0 || number < 0)
		return NULL;
	*line = number;

	const char *path = string_at(table->files, word_at(table->units, unit + file));

	return *path ? path : NULL;
}
