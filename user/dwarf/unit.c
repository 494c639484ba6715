#include "dwarf/unit.h"

#include <dwarf.h>

#include "base/sort.h"
#include "dwarf/die.h"

enum { MOST_NESTING = 400 };

/* From `start` up to the next one, the innermost inlining is number `inlining`. */
struct piece {
	uint64_t start;
	uint64_t inlining;
};

struct unit_function {
	Dwarf_Die die;
	ARRAY(struct unit_inlining) inlinings; /* empty until an address falls in the function */
	ARRAY(struct piece) pieces;
};

struct debug_unit {
	Dwarf_Die die;
	struct split_unit split;
	bool is_split, searched_everywhere;
	uint64_t lowest_code;
	const void *last_met; /* by the present walk */
	ARRAY(struct unit_function) functions;
	struct ranges code; /* the values are positions in `functions` */
};

void die_add_ranges(Dwarf_Die *die, struct ranges *ranges, uint64_t value)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		ranges_add(ranges, start, end, value);
}

/* Returns whether the entry has any code that the linker kept. */
static bool add_ranges(const struct debug_unit *unit, Dwarf_Die *die, struct ranges *ranges,
		       uint64_t value)
{
	uint32_t before = ranges->list.count, kept = before;

	if (unit->is_split)
		split_unit_ranges(&unit->split, die, ranges, value);
	else
		die_add_ranges(die, ranges, value);
	for (uint32_t i = before; i < ranges->list.count; i++)
		if (ranges->list.items[i].start >= unit->lowest_code)
			ranges->list.items[kept++] = ranges->list.items[i];
	ranges->list.count = kept;
	return kept > before;
}

/* Damaged links to siblings could lead a walk over the same entries without end. */
static bool is_new(const void **last_met, const Dwarf_Die *die)
{
	if (die->addr <= *last_met)
		return false;
	*last_met = die->addr;
	return true;
}

static void add_function(struct debug_unit *unit, Dwarf_Die *die)
{
	if ((dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges)) &&
	    add_ranges(unit, die, &unit->code, unit->functions.count))
		array_push(&unit->functions, (struct unit_function){ *die });
}

/*
 * Most functions lie in namespaces or at the top, where a search can skip everything else. Those
 * `nested` in types and other functions take a second search, which reads the whole unit.
 */
static void list_functions(struct debug_unit *unit, Dwarf_Die *parent, bool nested, unsigned depth)
{
	Dwarf_Die child;

	if (depth == MOST_NESTING)
		return;
	for_each_child(&child, parent) {
		int tag = dwarf_tag(&child);

		if (!is_new(&unit->last_met, &child))
			return;
		if (tag == DW_TAG_subprogram && nested == unit->searched_everywhere)
			add_function(unit, &child);
		if (tag == DW_TAG_namespace || tag == DW_TAG_module)
			list_functions(unit, &child, nested, depth + 1);
		else if (unit->searched_everywhere)
			list_functions(unit, &child, true, depth + 1);
	}
}

static void search(struct debug_unit *unit)
{
	unit->last_met = unit->die.addr;
	list_functions(unit, &unit->die, false, 0);
	ranges_sort(&unit->code);
}

struct debug_unit *debug_unit_open(const Dwarf_Die *die, const struct split_unit *split,
				   uint64_t lowest_code)
{
	struct debug_unit *unit = g_new(struct debug_unit, 1);

	*unit = (struct debug_unit){ .die = *die, .is_split = split, .lowest_code = lowest_code };
	if (split)
		unit->split = *split;
	search(unit);
	return unit;
}

void debug_unit_close(struct debug_unit *unit)
{
	if (!unit)
		return;
	for_each(function, &unit->functions) {
		array_free(&function->inlinings);
		array_free(&function->pieces);
	}
	array_free(&unit->functions);
	ranges_free(&unit->code);
	g_free(unit);
}

struct tree_reader {
	const struct debug_unit *unit;
	struct unit_function *function;
	const void *last_met;
	struct ranges code; /* callers come before what they call */
	ARRAY(uint32_t) callers;
};

static void list_inlinings(struct tree_reader *reader, Dwarf_Die *parent, uint32_t caller,
			   unsigned depth)
{
	Dwarf_Die child;

	if (depth == MOST_NESTING)
		return;
	for_each_child(&child, parent) {
		uint32_t number = reader->function->inlinings.count;
		int tag = dwarf_tag(&child);

		if (!is_new(&reader->last_met, &child))
			return;
		if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
		    tag == DW_TAG_catch_block)
			list_inlinings(reader, &child, caller, depth + 1);
		if (tag != DW_TAG_inlined_subroutine)
			continue;
		add_ranges(reader->unit, &child, &reader->code, number);
		array_push(&reader->callers, caller);
		array_push(&reader->function->inlinings,
			   (struct unit_inlining){
				   child,
				   .call_file = die_number(&child, DW_AT_call_file, UINT32_MAX),
				   .call_line = die_number(&child, DW_AT_call_line, 0) });
		list_inlinings(reader, &child, number, depth + 1);
	}
}

/* Cuts the code at every boundary, then paints each inlining over its caller. */
static void flatten(struct unit_function *function, const struct ranges *code)
{
	uint32_t distinct = 1;

	array_push(&function->pieces, (struct piece){ 0 });
	for_each(range, &code->list) {
		array_push(&function->pieces, (struct piece){ range->start });
		array_push(&function->pieces, (struct piece){ range->end });
	}
	array_sort_by_first(&function->pieces);
	for_each(piece, &function->pieces)
		if (piece->start != function->pieces.items[distinct - 1].start)
			function->pieces.items[distinct++] = *piece;
	function->pieces.count = distinct;
	for_each(range, &code->list)
		for (struct piece *piece = function->pieces.items +
					   array_count_up_to(&function->pieces, range->start) - 1;
		     piece->start < range->end; piece++)
			piece->inlining = range->value;
}

static void read_function(const struct debug_unit *unit, struct unit_function *function)
{
	struct tree_reader reader = { .unit = unit,
				      .function = function,
				      .last_met = function->die.addr };

	array_push(&function->inlinings, (struct unit_inlining){ function->die });
	array_push(&reader.callers, 0);
	list_inlinings(&reader, &function->die, 0, 0);
	for (uint32_t i = 1; i < function->inlinings.count; i++)
		function->inlinings.items[i].caller =
			&function->inlinings.items[reader.callers.items[i]];
	flatten(function, &reader.code);
	ranges_free(&reader.code);
	array_free(&reader.callers);
}

struct unit_inlining *debug_unit_find(struct debug_unit *unit, uint64_t address, uint64_t *end)
{
	const struct range *range = ranges_find(&unit->code, address);

	if (!range && !unit->searched_everywhere) {
		unit->searched_everywhere = true;
		search(unit);
		range = ranges_find(&unit->code, address);
	}
	if (!range) {
		*end = ranges_next_start(&unit->code, address);
		return NULL;
	}

	struct unit_function *function = &unit->functions.items[range->value];

	if (!function->inlinings.count)
		read_function(unit, function);

	uint32_t next = array_count_up_to(&function->pieces, address);

	*end = range->end;
	if (next < function->pieces.count)
		*end = MIN(*end, function->pieces.items[next].start);
	return &function->inlinings.items[function->pieces.items[next - 1].inlining];
}
