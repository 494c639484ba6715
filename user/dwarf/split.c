#include "dwarf/split.h"

#include <dwarf.h>

#include "dwarf/die.h"

/* Columns of a package's index. */
enum { COLUMN_INFO = 1, COLUMN_ABBREV = 3, COLUMN_STR_OFFSETS = 6, COLUMN_RNGLISTS = 8 };

struct split_files {
	const struct debug_view *skeletons;
	const struct search_paths *search;
	GStrv beside;
	uint32_t unit_count;
	GPtrArray *packages,
		*objects; /* of struct debug_sections; `packages` waits for first use */
};

struct split_files *split_files_new(const struct debug_view *skeletons, uint32_t unit_count,
				    const char *const *beside, const struct search_paths *search)
{
	struct split_files *files = g_new(struct split_files, 1);

	*files = (struct split_files){ .skeletons = skeletons,
				       .search = search,
				       .beside = g_strdupv((char **)beside),
				       .unit_count = unit_count };
	files->objects = g_ptr_array_new_with_free_func((GDestroyNotify)debug_sections_free);
	return files;
}

void split_files_free(struct split_files *files)
{
	if (!files)
		return;
	g_clear_pointer(&files->packages, g_ptr_array_unref);
	g_ptr_array_unref(files->objects);
	g_strfreev(files->beside);
	g_free(files);
}

bool die_is_skeleton(Dwarf_Die *unit)
{
	return dwarf_hasattr(unit, DW_AT_dwo_name) || dwarf_hasattr(unit, DW_AT_GNU_dwo_name);
}

static uint64_t unit_id(Dwarf_Die *unit)
{
	uint64_t id = 0;

	dwarf_cu_info(unit->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL);
	return die_number(unit, DW_AT_GNU_dwo_id, id);
}

static void open_packages(struct split_files *files)
{
	g_autoptr(GPtrArray) candidates = candidates_new();
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	GElf_Shdr header;

	for (char **binary = files->beside; *binary; binary++) {
		char *path = g_strconcat(*binary, ".dwp", NULL);

		g_ptr_array_add(candidates, path);
		candidates_add_moved(candidates, path, files->search->binaries,
				     files->search->mappings);
	}
	files->packages = g_ptr_array_new_with_free_func((GDestroyNotify)debug_sections_free);
	for (unsigned i = 0; i < candidates->len; i++) {
		g_autoptr(elf_file_t) file = elf_file_open(candidates->pdata[i], NULL);

		if (file && elf_file_section(file, ".debug_cu_index", &header) &&
		    g_hash_table_add(seen, GSIZE_TO_POINTER(file->stamp.inode)))
			g_ptr_array_add(files->packages,
					debug_sections_read(file, files->unit_count));
	}
}

static uint32_t table_entry(struct cursor table, uint64_t i)
{
	cursor_take_items(&table, i, 4);
	return cursor_u32(&table);
}

/* The row, from 1, of a unit in the index's hash table, which this skips; or 0. */
static uint32_t find_row(struct cursor *index, uint32_t slots, uint64_t id)
{
	struct cursor ids = cursor_split(index, slots * UINT64_C(8));
	struct cursor rows = cursor_split(index, slots * UINT64_C(4));
	uint32_t mask = slots - 1, step = (id >> 32 & mask) | 1, slot = id & mask;

	for (uint32_t tries = 0; tries < slots && !index->overrun; tries++) {
		uint32_t row = table_entry(rows, slot);

		cursor_seek(&ids, slot * UINT64_C(8));
		if (!row || cursor_u64(&ids) == id)
			return row;
		slot = (slot + step) & mask;
	}
	return 0;
}

/* Narrows a package's sections to the parts that belong to one unit. */
static bool narrow(struct debug_view *view, uint64_t id)
{
	struct cursor index = view->parts[DEBUG_CU_INDEX];
	uint16_t version = cursor_u32(&index);
	uint64_t columns = cursor_u32(&index), units = cursor_u32(&index);
	uint32_t row = find_row(&index, cursor_u32(&index), id);

	if (!row || row > units || columns > cursor_left(&index) / 4)
		return false;
	for (uint64_t column = 0; column < columns; column++) {
		uint32_t kind = table_entry(index, column);
		int section = kind == COLUMN_INFO			? DEBUG_INFO
			      : kind == COLUMN_ABBREV			? DEBUG_ABBREV
			      : kind == COLUMN_STR_OFFSETS		? DEBUG_STR_OFFSETS
			      : kind == COLUMN_RNGLISTS && version >= 5 ? DEBUG_RNGLISTS
									: -1;

		if (section < 0)
			continue;

		struct cursor rest =
			debug_view_at(view, section, table_entry(index, row * columns + column));

		view->parts[section] =
			cursor_split(&rest, table_entry(index, (units + row) * columns + column));
	}
	return true;
}

static bool open_unit(struct debug_sections *sections, const struct debug_view *view, uint64_t id,
		      struct split_unit *unit)
{
	Dwarf *dwarf = debug_sections_open(sections, view);

	unit->range_lists = view->parts[DEBUG_RNGLISTS];
	for (Dwarf_CU *at = NULL; !dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit->die, NULL);)
		if (dwarf_tag(&unit->die) == DW_TAG_compile_unit && unit_id(&unit->die) == id)
			return true;
	return false;
}

static bool find_in_packages(struct split_files *files, uint64_t id, struct split_unit *unit)
{
	if (!files->packages)
		open_packages(files);
	for (unsigned i = 0; i < files->packages->len; i++) {
		struct debug_sections *package = files->packages->pdata[i];
		struct debug_view view = package->whole;

		if (narrow(&view, id) && open_unit(package, &view, id, unit))
			return true;
	}
	return false;
}

static bool find_object(struct split_files *files, Dwarf_Die *skeleton, struct split_unit *unit)
{
	const char *name =
		die_text(skeleton, DW_AT_dwo_name) ?: die_text(skeleton, DW_AT_GNU_dwo_name);
	g_autoptr(GPtrArray) candidates = candidates_new();
	char *path = path_resolve(die_text(skeleton, DW_AT_comp_dir), name ?: "");

	g_ptr_array_add(candidates, path);
	candidates_add_moved(candidates, path, files->search->binaries, files->search->mappings);
	for (char **binary = files->beside; *binary; binary++) {
		g_autofree char *directory = g_path_get_dirname(*binary);

		candidates_add_moved(candidates, path, (char *[]){ directory, NULL }, NULL);
	}
	for (unsigned i = 0; i < candidates->len; i++) {
		g_autoptr(elf_file_t) file = elf_file_open(candidates->pdata[i], NULL);
		GElf_Shdr header;

		if (!file || !elf_file_section(file, ".debug_info.dwo", &header))
			continue;

		struct debug_sections *object = debug_sections_read(file, 1);

		if (open_unit(object, &object->whole, unit_id(skeleton), unit)) {
			g_ptr_array_add(files->objects, object);
			return true;
		}
		debug_sections_free(object);
	}
	return false;
}

bool split_unit_find(struct split_files *files, Dwarf_Die *skeleton, struct split_unit *unit)
{
	Dwarf_Half version = 0;

	if (!find_in_packages(files, unit_id(skeleton), unit) &&
	    !find_object(files, skeleton, unit))
		return false;
	dwarf_cu_info(skeleton->cu, &version, NULL, NULL, NULL, NULL, &unit->address_size, NULL);
	unit->version_5 = version >= 5;
	if (dwarf_lowpc(skeleton, &unit->base_address))
		unit->base_address = 0;
	unit->addresses = debug_view_at(
		files->skeletons, DEBUG_ADDR,
		die_number(skeleton, unit->version_5 ? DW_AT_addr_base : DW_AT_GNU_addr_base, 0));
	if (!unit->version_5)
		unit->range_lists = debug_view_at(files->skeletons, DEBUG_RANGES,
						  die_number(skeleton, DW_AT_GNU_ranges_base, 0));
	return true;
}

static uint64_t address_at(const struct split_unit *unit, uint64_t index)
{
	struct cursor addresses = unit->addresses;

	cursor_take_items(&addresses, index, unit->address_size);
	return cursor_word(&addresses, unit->address_size);
}

static void read_pairs(const struct split_unit *unit, struct cursor list, struct ranges *ranges,
		       uint64_t value)
{
	uint64_t base = unit->base_address;
	uint64_t new_base = unit->address_size == 8 ? UINT64_MAX : UINT32_MAX;

	for (;;) {
		uint64_t start = cursor_word(&list, unit->address_size);
		uint64_t end = cursor_word(&list, unit->address_size);

		if (!start && !end)
			return;
		if (start == new_base)
			base = end;
		else
			ranges_add(ranges, base + start, base + end, value);
	}
}

static void read_list(const struct split_unit *unit, struct cursor list, struct ranges *ranges,
		      uint64_t value)
{
	uint64_t base = unit->base_address;

	for (;;) {
		uint8_t kind = cursor_u8(&list);
		uint64_t first = cursor_varint(&list);

		if (kind == DW_RLE_base_addressx) {
			base = address_at(unit, first);
			continue;
		}

		uint64_t second = cursor_varint(&list);

		if (kind == DW_RLE_offset_pair)
			ranges_add(ranges, base + first, base + second, value);
		else if (kind == DW_RLE_startx_length)
			ranges_add(ranges, address_at(unit, first),
				   address_at(unit, first) + second, value);
		else if (kind == DW_RLE_startx_endx)
			ranges_add(ranges, address_at(unit, first), address_at(unit, second),
				   value);
		else /* the end: the other kinds hold addresses, which a .dwo cannot */
			return;
	}
}

/* libdw would look these forms up in sections that it was not shown, so take the bare number. */
static uint64_t bare_number(Dwarf_Attribute attribute, unsigned offset_size)
{
	Dwarf_Word number = 0;

	switch (attribute.form) {
	case DW_FORM_addrx:
	case DW_FORM_GNU_addr_index:
	case DW_FORM_rnglistx:
		attribute.form = DW_FORM_udata;
		break;
	case DW_FORM_sec_offset:
		attribute.form = offset_size == 8 ? DW_FORM_data8 : DW_FORM_data4;
		break;
	}
	attribute.code = DW_AT_const_value;
	dwarf_formudata(&attribute, &number);
	return number;
}

static struct cursor find_list(const struct split_unit *unit, const Dwarf_Attribute *attribute)
{
	struct cursor list = unit->range_lists;
	uint8_t unit_offset_size = 4;

	dwarf_cu_info(attribute->cu, NULL, NULL, NULL, NULL, NULL, NULL, &unit_offset_size);

	uint64_t offset = bare_number(*attribute, unit_offset_size);

	if (attribute->form == DW_FORM_rnglistx) {
		unsigned offset_size;

		list = dwarf_take_unit(&list, &offset_size);
		cursor_take(&list, 8); /* the version, two sizes and the number of lists */

		struct cursor offsets = list;

		cursor_take_items(&offsets, offset, offset_size);
		offset = cursor_word(&offsets, offset_size);
	}
	cursor_take(&list, offset);
	return list;
}

void split_unit_ranges(const struct split_unit *unit, Dwarf_Die *die, struct ranges *ranges,
		       uint64_t value)
{
	Dwarf_Attribute attribute;

	if (dwarf_attr(die, DW_AT_ranges, &attribute)) {
		(unit->version_5 ? read_list : read_pairs)(unit, find_list(unit, &attribute),
							   ranges, value);
	} else if (dwarf_attr(die, DW_AT_low_pc, &attribute)) {
		uint64_t start = address_at(unit, bare_number(attribute, 0));

		ranges_add(ranges, start, start + die_number(die, DW_AT_high_pc, 0), value);
	}
}
