#include "dwarf/debug_info.h"

#include <dwarf.h>

#include "base/sort.h"
#include "dwarf/die.h"
#include "dwarf/line_table.h"
#include "dwarf/unit.h"
#include "elf/debug_file.h"

/* What all the inlinings of one function share. */
struct description {
	char *name; /* NULL if it cannot be had, or is not needed */
	const char *file;
	uint32_t line;
};

struct listed_unit {
	uint64_t offset; /* of its header */
	uint64_t die_offset;
	bool has_ranges, opened;
	struct debug_unit *functions;
	struct line_table *lines;
};

struct debug_info {
	struct debug_sections *sections, *shared_sections;
	Dwarf *dwarf, *shared;
	struct split_files *split_files;
	uint64_t lowest_code;
	unsigned problems;

	ARRAY(struct listed_unit) units;
	struct ranges code; /* the values are positions in `units` */
	bool asked_every_unit;

	GHashTable *line_tables; /* by Dwarf_CU */
	GHashTable *descriptions; /* by the address of the entry */
	GHashTable *families;
};

static void free_description(void *data)
{
	struct description *description = data;

	g_free(description->name);
	g_free(description);
}

static void open_shared(struct debug_info *info, struct elf_file *file,
			const struct search_paths *search)
{
	bool wanted;
	g_autoptr(elf_file_t) shared = debug_file_find_shared(file, search, &wanted);

	if (shared) {
		info->shared_sections = debug_sections_read(shared, 1);
		info->shared =
			debug_sections_open(info->shared_sections, &info->shared_sections->whole);
	}
	if (info->shared)
		dwarf_setalt(info->dwarf, info->shared);
	else if (wanted)
		info->problems |= DEBUG_INFO_NO_SHARED_FILE;
}

static void list_units(struct debug_info *info)
{
	size_t header_size;

	for (Dwarf_Off at = 0, next;
	     !dwarf_nextcu(info->dwarf, at, &next, &header_size, NULL, NULL, NULL); at = next)
		array_push(&info->units, (struct listed_unit){ at, at + header_size });
}

static void add_code(struct debug_info *info, uint64_t start, uint64_t end, uint32_t unit)
{
	if (start >= info->lowest_code)
		ranges_add(&info->code, start, end, unit);
}

/* libdw's reader takes a discarded function for the end of a list, and then fails as a whole. */
static void read_address_ranges(struct debug_info *info)
{
	struct cursor section = info->sections->whole.parts[DEBUG_ARANGES];

	while (info->units.items && cursor_left(&section)) {
		unsigned offset_size;
		struct cursor set = dwarf_take_unit(&section, &offset_size);
		uint16_t version = cursor_u16(&set);
		uint64_t offset = cursor_word(&set, offset_size);
		uint8_t size = cursor_u16(&set);
		uint32_t before = array_count_up_to(&info->units, offset);

		if (version != 2 || (size != 4 && size != 8) || !before ||
		    info->units.items[before - 1].offset != offset)
			continue;
		info->units.items[before - 1].has_ranges = true;
		cursor_take(&set,
			    -(cursor_offset(&set) + (offset_size == 8 ? 12 : 4)) % (2 * size));
		while (cursor_left(&set)) {
			uint64_t start = cursor_word(&set, size);

			add_code(info, start, start + cursor_word(&set, size), before - 1);
		}
	}
	ranges_sort(&info->code);
}

/* clang leaves its units out of .debug_aranges. */
static void ask_every_unit(struct debug_info *info)
{
	struct ranges ranges = { 0 };
	Dwarf_Die die;

	info->asked_every_unit = true;
	for_each(unit, &info->units)
		if (!unit->has_ranges && dwarf_offdie(info->dwarf, unit->die_offset, &die))
			die_add_ranges(&die, &ranges, unit - info->units.items);
	for_each(range, &ranges.list)
		add_code(info, range->start, range->end, range->value);
	ranges_free(&ranges);
	ranges_sort(&info->code);
}

struct debug_info *debug_info_open(struct elf_file *file, const char *const *beside,
				   const struct search_paths *search)
{
	struct debug_info *info = g_new(struct debug_info, 1);

	*info = (struct debug_info){
		.sections = debug_sections_read(file, 1),
		.lowest_code = elf_file_lowest_code(file),
		.line_tables =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)line_table_close),
		.descriptions = g_hash_table_new_full(NULL, NULL, NULL, free_description),
		.families = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
	};
	if (!info->sections->damaged && !elf_file_changed(file))
		info->dwarf = debug_sections_open(info->sections, &info->sections->whole);
	if (!info->dwarf) {
		info->problems = DEBUG_INFO_DAMAGED;
		return info;
	}
	open_shared(info, file, search);
	list_units(info);
	read_address_ranges(info);
	info->split_files =
		split_files_new(&info->sections->whole, info->units.count, beside, search);
	return info;
}

void debug_info_close(struct debug_info *info)
{
	if (!info)
		return;
	for_each(unit, &info->units)
		debug_unit_close(unit->functions);
	array_free(&info->units);
	ranges_free(&info->code);
	g_hash_table_unref(info->line_tables);
	g_hash_table_unref(info->descriptions);
	g_hash_table_unref(info->families);
	split_files_free(info->split_files);
	debug_sections_free(info->sections);
	debug_sections_free(info->shared_sections);
	g_free(info);
}

/* The line table of a unit in the main or the shared file. */
static struct line_table *lines_of(struct debug_info *info, Dwarf_CU *unit)
{
	struct line_table *table = g_hash_table_lookup(info->line_tables, unit);
	bool shared = dwarf_cu_getdwarf(unit) == info->shared;
	Dwarf_Die die = { 0 };

	if (table)
		return table;
	dwarf_cu_die(unit, &die, NULL, NULL, NULL, NULL, NULL, NULL);
	table = line_table_open(&(shared ? info->shared_sections : info->sections)->whole,
				die_number(&die, DW_AT_stmt_list, UINT64_MAX),
				die_text(&die, DW_AT_comp_dir), info->lowest_code);
	g_hash_table_insert(info->line_tables, unit, table);
	return table;
}

static void open_unit(struct debug_info *info, struct listed_unit *unit)
{
	struct split_unit split;
	Dwarf_Die die;

	unit->opened = true;
	if (!dwarf_offdie(info->dwarf, unit->die_offset, &die)) {
		info->problems |= DEBUG_INFO_DAMAGED;
		return;
	}
	unit->lines = lines_of(info, die.cu);
	if (die_is_skeleton(&die) && split_unit_find(info->split_files, &die, &split)) {
		unit->functions = debug_unit_open(&split.die, &split, info->lowest_code);
		return;
	}
	if (die_is_skeleton(&die))
		info->problems |= DEBUG_INFO_NO_SPLIT_UNIT;
	unit->functions = debug_unit_open(&die, NULL, info->lowest_code);
}

static void find_declaration(struct debug_info *info, const struct listed_unit *unit,
			     Dwarf_Die *function, struct description *description)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;

	if (!dwarf_formudata(die_inherited(*function, DW_AT_decl_line, &attribute), &number))
		description->line = number;
	if (dwarf_formudata(die_inherited(*function, DW_AT_decl_file, &attribute), &number))
		return;

	Dwarf *owner = dwarf_cu_getdwarf(attribute.cu);
	bool split = owner != info->dwarf && owner != info->shared;

	description->file =
		line_table_file(split ? unit->lines : lines_of(info, attribute.cu), number).path;
}

static const struct description *describe(struct debug_info *info, const struct listed_unit *unit,
					  struct unit_inlining *inlining)
{
	Dwarf_Die function = inlining->die;

	if (inlining->caller)
		die_follow(&function, DW_AT_abstract_origin, &function);

	struct description *description = g_hash_table_lookup(info->descriptions, function.addr);

	if (!description) {
		description = g_new0(struct description, 1);
		if (inlining->caller)
			description->name = die_function_name(info->families, &function);
		find_declaration(info, unit, &function, description);
		g_hash_table_insert(info->descriptions, function.addr, description);
	}
	return description;
}

static struct listed_unit *unit_at(struct debug_info *info, uint64_t address, uint64_t *end)
{
	const struct range *range = ranges_find(&info->code, address);

	if (!range && !info->asked_every_unit) {
		ask_every_unit(info);
		range = ranges_find(&info->code, address);
	}
	*end = range ? range->end : ranges_next_start(&info->code, address);
	if (!range)
		return NULL;

	struct listed_unit *unit = &info->units.items[range->value];

	if (!unit->opened)
		open_unit(info, unit);
	return unit->functions ? unit : NULL;
}

unsigned debug_info_positions(struct debug_info *info, uint64_t address,
			      struct position positions[MOST_INLINE_DEPTH], uint64_t *end)
{
	struct listed_unit *unit = unit_at(info, address, end);
	struct source_name file = { 0 };
	uint64_t line_end, inlining_end;
	uint32_t line = 0;
	unsigned count = 0;

	if (!unit)
		return 0;
	line_table_find(unit->lines, address, &file, &line, &line_end);

	struct unit_inlining *inlining = debug_unit_find(unit->functions, address, &inlining_end);
	const struct description *outermost = &(const struct description){ 0 };

	*end = MIN(*end, MIN(line_end, inlining_end));
	for (; inlining && inlining->caller; inlining = inlining->caller) {
		const struct description *callee = describe(info, unit, inlining);

		/* A frame that has no name is left out, and its caller takes its line. */
		if (!callee->name)
			continue;
		if (count < MOST_INLINE_DEPTH - 1)
			positions[count++] = (struct position){ .function = callee->name,
								.file = file.path,
								.line = line,
								.md5 = file.md5,
								.declared_file = callee->file,
								.declared_line = callee->line };
		file = line_table_file(unit->lines, inlining->call_file);
		line = inlining->call_line;
	}
	if (inlining)
		outermost = describe(info, unit, inlining);
	positions[count] = (struct position){ .file = file.path,
					      .line = line,
					      .md5 = file.md5,
					      .declared_file = outermost->file,
					      .declared_line = outermost->line };
	return count + 1;
}

unsigned debug_info_problems(const struct debug_info *info)
{
	return info->problems;
}
