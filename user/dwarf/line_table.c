#include "dwarf/line_table.h"

#include <dwarf.h>

#include "base/sort.h"
#include "elf/search.h"

enum { MD5_BYTES = 16 };

struct entry {
	const char *name;
	uint64_t directory;
	const uint8_t *md5;
	struct source_name whole; /* made when first asked for */
};

typedef ARRAY(struct entry) entry_list;

enum { BYTES_A_ROW = 8 /* seldom fewer */, MOST_ROWS_EXPECTED = 1 << 20 };

struct row {
	uint64_t address;
	uint32_t file, line;
};

struct line_table {
	const struct debug_view *view;
	uint64_t lowest_code;
	unsigned offset_size;
	entry_list directories, files;

	struct cursor program; /* empty once it has been run */
	const uint8_t *operand_counts;
	uint8_t instruction_size, line_range, opcode_base;
	int8_t line_base;

	ARRAY(struct row) rows;
	struct ranges sequences; /* the value is the first row and, above it, the count */
};

static const char *read_string(struct line_table *table, struct cursor *header,
			       enum debug_section section)
{
	struct cursor text =
		debug_view_at(table->view, section, cursor_word(header, table->offset_size));

	return cursor_string(&text);
}

static void read_field(struct line_table *table, struct cursor *header, uint64_t content,
		       uint64_t form, struct entry *entry)
{
	const char *text = NULL;
	const uint8_t *block = NULL;
	uint64_t number = 0;

	if (form == DW_FORM_string)
		text = cursor_string(header);
	else if (form == DW_FORM_line_strp || form == DW_FORM_strp)
		text = read_string(table, header,
				   form == DW_FORM_strp ? DEBUG_STR : DEBUG_LINE_STR);
	else if (form == DW_FORM_udata)
		number = cursor_varint(header);
	else if (form == DW_FORM_data1 || form == DW_FORM_data2)
		number = form == DW_FORM_data1 ? cursor_u8(header) : cursor_u16(header);
	else if (form == DW_FORM_data4 || form == DW_FORM_data8)
		number = cursor_word(header, form == DW_FORM_data4 ? 4 : 8);
	else if (form == DW_FORM_data16)
		block = cursor_take(header, MD5_BYTES);
	else
		cursor_take(header, form == DW_FORM_block ? cursor_varint(header) : UINT64_MAX);

	if (content == DW_LNCT_path)
		entry->name = text;
	if (content == DW_LNCT_directory_index)
		entry->directory = number;
	if (content == DW_LNCT_MD5)
		entry->md5 = block;
}

static void read_described_entries(struct line_table *table, struct cursor *header,
				   entry_list *entries)
{
	uint8_t field_count = cursor_u8(header);
	struct cursor formats = *header;

	for (unsigned i = 0; i < 2U * field_count; i++)
		cursor_varint(header);
	for (uint64_t left = cursor_varint(header); left && field_count && !header->overrun;
	     left--) {
		struct cursor format = formats;
		struct entry entry = { 0 };

		for (unsigned i = 0; i < field_count; i++) {
			uint64_t content = cursor_varint(&format);

			read_field(table, header, content, cursor_varint(&format), &entry);
		}
		array_push(entries, entry);
	}
}

/* Before DWARF 5, directory 0 is the unit's and there is no file 0. */
static void read_plain_entries(struct line_table *table, struct cursor *header,
			       const char *directory)
{
	array_push(&table->directories, (struct entry){ directory });
	for (const char *name; *(name = cursor_string(header));)
		array_push(&table->directories, (struct entry){ name });
	array_push(&table->files, (struct entry){ NULL });
	for (const char *name; *(name = cursor_string(header));) {
		array_push(&table->files, (struct entry){ name, cursor_varint(header) });
		cursor_varint(header);
		cursor_varint(header);
	}
}

struct line_table *line_table_open(const struct debug_view *view, uint64_t offset,
				   const char *directory, uint64_t lowest_code)
{
	struct line_table *table = g_new(struct line_table, 1);
	struct cursor section = debug_view_at(view, DEBUG_LINE, offset);

	*table = (struct line_table){ .view = view,
				      .lowest_code = lowest_code,
				      .program = cursor_over(NULL, 0) };

	struct cursor unit = dwarf_take_unit(&section, &table->offset_size);
	uint16_t version = cursor_u16(&unit);

	if (version >= 5)
		cursor_u16(&unit); /* the sizes of addresses and segments */

	struct cursor header = cursor_split(&unit, cursor_word(&unit, table->offset_size));

	table->instruction_size = cursor_u8(&header);
	cursor_take(&header, version >= 4 ? 2 : 1); /* for VLIW; and which rows are statements */
	table->line_base = (int8_t)cursor_u8(&header);
	table->line_range = cursor_u8(&header);
	table->opcode_base = cursor_u8(&header);
	table->operand_counts = cursor_take(&header, table->opcode_base - 1);
	if (version >= 5) {
		read_described_entries(table, &header, &table->directories);
		read_described_entries(table, &header, &table->files);
	} else {
		read_plain_entries(table, &header, directory);
	}
	if (header.overrun || version < 2 || version > 5 || !table->line_range)
		table->files.count = 0;
	else
		table->program = unit;
	return table;
}

void line_table_close(struct line_table *table)
{
	for_each(file, &table->files) {
		g_free(file->whole.path);
		g_free(file->whole.md5);
	}
	array_free(&table->files);
	array_free(&table->directories);
	array_free(&table->rows);
	ranges_free(&table->sequences);
	g_free(table);
}

static const char *directory_name(const struct line_table *table, uint64_t number)
{
	return number < table->directories.count ? table->directories.items[number].name : NULL;
}

struct source_name line_table_file(struct line_table *table, uint64_t number)
{
	static const uint8_t no_md5[MD5_BYTES];

	if (number >= table->files.count)
		return (struct source_name){ 0 };

	struct entry *file = &table->files.items[number];

	if (!file->whole.path && file->name && *file->name) {
		g_autofree char *directory =
			path_resolve(file->directory ? directory_name(table, 0) : NULL,
				     directory_name(table, file->directory) ?: "");

		file->whole.path = path_resolve(directory, file->name);
		if (file->md5 && memcmp(file->md5, no_md5, MD5_BYTES))
			file->whole.md5 = build_id_text(file->md5, MD5_BYTES);
	}
	return file->whole;
}

static int64_t read_signed(struct cursor *cursor)
{
	const uint8_t *start = cursor->at;
	uint64_t value = cursor_varint(cursor);
	unsigned bits = 7 * (cursor->at - start);

	return (int64_t)(bits && bits < 64 && value >> (bits - 1) ? value | UINT64_MAX << bits
								  : value);
}

struct machine {
	struct row state;
	uint32_t first_row; /* of the present sequence */
};

/* Of several rows for one address, the last is the one that describes the instruction. */
static inline void add_row(struct line_table *table, const struct machine *machine)
{
	if (table->rows.count > machine->first_row &&
	    array_last(&table->rows)->address >= machine->state.address)
		table->rows.count--;
	array_push(&table->rows, machine->state);
}

static void end_sequence(struct line_table *table, struct machine *machine)
{
	uint64_t first = machine->first_row, count = table->rows.count - first;

	if (count && table->rows.items[first].address >= table->lowest_code)
		ranges_add(&table->sequences, table->rows.items[first].address,
			   machine->state.address, first | count << 32);
	else
		table->rows.count = first;
	*machine = (struct machine){ .state = { .file = 1, .line = 1 },
				     .first_row = table->rows.count };
}

static void run_extended(struct line_table *table, struct cursor *program, struct machine *machine)
{
	struct cursor operation = cursor_split(program, cursor_varint(program));
	uint8_t opcode = cursor_u8(&operation);

	if (opcode == DW_LNE_end_sequence)
		end_sequence(table, machine);
	else if (opcode == DW_LNE_set_address)
		machine->state.address = cursor_word(&operation, cursor_left(&operation));
}

static inline void run_standard(struct line_table *table, struct cursor *program,
				struct machine *machine, uint8_t opcode)
{
	struct row *state = &machine->state;

	switch (opcode) {
	case 0:
		run_extended(table, program, machine);
		break;
	case DW_LNS_copy:
		add_row(table, machine);
		break;
	case DW_LNS_advance_pc:
		state->address += cursor_varint(program) * table->instruction_size;
		break;
	case DW_LNS_advance_line:
		state->line += (uint32_t)read_signed(program);
		break;
	case DW_LNS_set_file:
		state->file = cursor_varint(program);
		break;
	case DW_LNS_const_add_pc:
		state->address += (UINT8_MAX - table->opcode_base) / table->line_range *
				  table->instruction_size;
		break;
	case DW_LNS_fixed_advance_pc:
		state->address += cursor_u16(program);
		break;
	default:
		for (unsigned i = 0; i < table->operand_counts[opcode - 1]; i++)
			cursor_varint(program);
	}
}

/* Decodes the rows, the first time. */
static void run_program(struct line_table *table)
{
	struct machine machine = { .state = { .file = 1, .line = 1 } };
	struct cursor program = table->program;

	if (!cursor_left(&program))
		return;
	/* Growing by doubling makes a report by line on javac's perf.data 10% slower. */
	array_reserve(&table->rows, MIN(cursor_left(&program) / BYTES_A_ROW, MOST_ROWS_EXPECTED));
	while (cursor_left(&program)) {
		uint8_t opcode = cursor_u8(&program);
		uint8_t special = opcode - table->opcode_base;

		if (opcode < table->opcode_base) {
			run_standard(table, &program, &machine, opcode);
			continue;
		}
		machine.state.address += special / table->line_range * table->instruction_size;
		machine.state.line += table->line_base + special % table->line_range;
		add_row(table, &machine);
	}
	table->program = program;
	table->rows.capacity = table->rows.count;
	table->rows.items = g_renew(struct row, table->rows.items, table->rows.count);
	ranges_sort(&table->sequences);
}

void line_table_find(struct line_table *table, uint64_t address, struct source_name *file,
		     uint32_t *line, uint64_t *end)
{
	run_program(table);

	const struct range *sequence = ranges_find(&table->sequences, address);

	if (!sequence) {
		*end = ranges_next_start(&table->sequences, address);
		return;
	}

	const struct row *rows = table->rows.items + (uint32_t)sequence->value;
	uint32_t count = sequence->value >> 32;
	uint32_t next = count_up_to(rows, count, sizeof(*rows), address);

	*end = next < count ? MIN(rows[next].address, sequence->end) : sequence->end;
	*file = line_table_file(table, rows[next - 1].file);
	*line = rows[next - 1].line;
}
