#include "collect/heap/ledger.h"

#include <math.h>

#include "base/clock.h"
#include "base/sort.h"
#include "collect/heap/live_blocks.h"
#include "elf/allocator.h"
#include "reduce/state.h"
#include "store/tables.h"
#include "store/writer.h"

struct amount {
	uint64_t count, bytes;
};

/* Allocations that are alike. */
struct heap_site {
	struct site_key {
		uint64_t stack;
		uint32_t thread, size_class, mark, unused;
	} key;
	struct amount live;
	struct amount allocated, freed, temporary; /* since they were last written */
	struct amount at_peak; /* of the peak numbered `peak`; since a later one, `live` is right */
	uint64_t peak;
	uint32_t location, callers;
	bool changed, cut;
};

struct heap_stack {
	uint64_t hash;
	uint32_t call;
	bool cut;
};

/* The latest row for an id. */
struct row_of {
	uint32_t id, row;
};

/* Such a function as an operator new in the program. An allocation belongs to its caller. */
struct allocator_code {
	uint64_t offset, size;
	uint32_t module;
};

struct ledgers {
	struct reducer *reducer;
	uint64_t sample_bytes;
	ARRAY(struct allocator_code) allocators;
	TABLE(uint32_t) searched_modules;
	TABLE(struct row_of) processes;
	GRand *random;
};

struct ledger {
	struct ledgers *all;
	struct program program;
	TABLE(struct heap_stack) stacks;
	TABLE(struct row_of) threads;
	TABLE(struct heap_site) sites;
	ARRAY(uint64_t) changed;
	struct live_blocks blocks;
	uint64_t live, most_live;
	uint64_t peak, timed_peak, peak_time; /* peaks are numbered as they are reached */
	uint64_t now, written_at;
};

struct ledgers *ledgers_new(struct reducer *reducer, uint64_t sample_bytes)
{
	static const char *const names[HEAP_TYPES] = { "allocated", "peak", "leaked", "temporary",
						       "freed" };
	struct recording *recording = reducer->recording;
	struct ledgers *ledgers = g_new(struct ledgers, 1);

	*ledgers = (struct ledgers){ .reducer = reducer,
				     .sample_bytes = sample_bytes,
				     .random = g_rand_new() };
	for (enum heap_type i = 0; i < HEAP_TYPES; i++) {
		struct event_type event_type = { .name = recording_string(recording, names[i]),
						 .unit = UNIT_BYTES,
						 .kind = KIND_HEAP };

		g_assert(recording->event_types.count == heap_type_row(i));
		array_push(&recording->event_types, event_type);
	}
	return ledgers;
}

void ledgers_free(struct ledgers *ledgers)
{
	array_free(&ledgers->allocators);
	table_free(&ledgers->searched_modules);
	table_free(&ledgers->processes);
	g_rand_free(ledgers->random);
	g_free(ledgers);
}

#define row_of(table, wanted)                                                                  \
	({                                                                                     \
		uint32_t at_ =                                                                 \
			table_intern_key(table, &(struct row_of){ wanted }, sizeof(uint32_t)); \
		&(table)->items[at_].row;                                                      \
	})

struct ledger *ledger_open(struct ledgers *ledgers, uint32_t pid, uint32_t parent_pid,
			   const char *name, uint64_t now)
{
	struct ledger *ledger = g_new(struct ledger, 1);

	*ledger = (struct ledger){ .all = ledgers,
				   .program = { .pid = pid, .start = now },
				   .written_at = now };
	g_strlcpy(ledger->program.name, name, sizeof(ledger->program.name));
	ledger->program.parent_row = *row_of(&ledgers->processes, parent_pid);
	*row_of(&ledgers->processes, pid) = program_row(&ledgers->reducer->tasks, &ledger->program);
	return ledger;
}

void ledger_map(struct ledger *ledger, const struct record *record)
{
	struct mapping mapping = module_set_map(ledger->all->reducer->modules, record, false);

	space_map(&ledger->program.space, &mapping);
}

struct location ledger_locate(struct ledger *ledger, uint64_t address)
{
	const struct mapping *mapping =
		locate_mapping(&ledger->all->reducer->locator, &ledger->program, address);

	if (!mapping)
		return (struct location){ 0 };
	return (struct location){ .offset = address - mapping->start + mapping->offset,
				  .module = mapping->module };
}

static void name_thread(struct ledger *ledger, const struct heap_event *event)
{
	struct recording *recording = ledger->all->reducer->recording;
	g_autofree char *name = g_strndup(event->text, sizeof(event->text));

	/* A thread that ended before its name was read keeps the one that it was given, if any. */
	if (!*name && *row_of(&ledger->threads, event->tid))
		return;

	struct thread thread = { .process = ledger->program.row,
				 .tid = event->tid,
				 .name = recording_string(recording,
							  *name ? name : ledger->program.name) };

	*row_of(&ledger->threads, event->tid) = table_intern(&recording->threads, thread);
}

/* A stack that was never defined counts as cut. */
static struct heap_stack find_stack(struct ledger *ledger, uint64_t hash)
{
	uint32_t row = table_find_key(&ledger->stacks, &hash, sizeof(hash));

	if (row != TABLE_ABSENT)
		return ledger->stacks.items[row];
	if (hash == HEAP_STACK_WHOLE)
		return (struct heap_stack){ 0 };

	struct reducer *reducer = ledger->all->reducer;
	struct call call = { .location = stack_store_cut_marker(reducer->stacks) };

	return (struct heap_stack){ .call = table_intern(&reducer->recording->calls, call),
				    .cut = true };
}

static void define_stack(struct ledger *ledger, const struct heap_event *event)
{
	struct reducer *reducer = ledger->all->reducer;
	uint64_t address = event->frame.address;
	struct heap_stack stack = find_stack(ledger, event->frame.callers);
	struct call call = { .caller = stack.call,
			     .location = locate_code(
				     &reducer->locator, &ledger->program,
				     address & ~HEAP_INTERRUPTED,
				     address & HEAP_INTERRUPTED ? 0 : LOCATION_RETURN) };

	stack.hash = event->frame.stack;
	stack.call = table_intern(&reducer->recording->calls, call);
	table_intern_key(&ledger->stacks, &stack, sizeof(stack.hash));
}

static void find_allocators(struct ledgers *ledgers, uint32_t module)
{
	int fd = reducer_module_file(ledgers->reducer, module);
	g_autoptr(elf_file_t) file = fd >= 0 ? elf_file_from_fd(fd, "", NULL) : NULL;
	allocator_functions functions = { 0 };

	if (file)
		allocator_functions_find(file, &functions);
	for_each(function, &functions) {
		struct allocator_code code = { .size = function->size, .module = module };

		if (elf_file_offset_of(file, function->address, &code.offset))
			array_push(&ledgers->allocators, code);
	}
	array_free(&functions);
}

static bool returns_into_allocator(struct ledgers *ledgers, struct location location)
{
	uint32_t searched = ledgers->searched_modules.count;

	if (table_intern(&ledgers->searched_modules, location.module) == searched)
		find_allocators(ledgers, location.module);
	for_each(code, &ledgers->allocators)
		if (code->module == location.module &&
		    location.offset - 1 - code->offset < code->size)
			return true;
	return false;
}

static __attribute__((noinline)) uint32_t add_site(struct ledger *ledger, struct site_key key)
{
	struct recording *recording = ledger->all->reducer->recording;
	struct heap_stack stack = find_stack(ledger, key.stack);
	struct call call = recording->calls.items[stack.call];

	while (call.caller &&
	       returns_into_allocator(ledger->all, recording->locations.items[call.location]))
		call = recording->calls.items[call.caller];

	struct heap_site site = {
		.key = key, .location = call.location, .callers = call.caller, .cut = stack.cut
	};

	return table_intern_key(&ledger->sites, &site, sizeof(key));
}

/* Call before changing a site. Its share of a peak is copied here, not at each new peak. */
static inline struct heap_site *touch(struct ledger *ledger, uint32_t row)
{
	struct heap_site *site = &ledger->sites.items[row];

	if (site->peak != ledger->peak) {
		site->peak = ledger->peak;
		site->at_peak = site->live;
	}
	if (!site->changed) {
		site->changed = true;
		array_push(&ledger->changed, row);
	}
	return site;
}

static inline void add_block(struct amount *amount, const struct live_block *block)
{
	amount->count += block->count;
	amount->bytes += block->bytes;
}

static inline void release(struct ledger *ledger, struct live_block block, bool temporary)
{
	/* Not sampled, or inherited through fork. */
	if (!block.address)
		return;

	struct heap_site *site = touch(ledger, block.site);

	site->live.count -= block.count;
	site->live.bytes -= block.bytes;
	ledger->live -= block.bytes;
	add_block(&site->freed, &block);
	if (temporary)
		add_block(&site->temporary, &block);
}

/* A sampled block stands for the inverse of its chance. Rounding at random adds no bias. */
static void scale_up(struct ledgers *ledgers, struct live_block *block)
{
	double chance = -expm1(-(block->bytes + 1.0) / ledgers->sample_bytes);
	double rounding = g_rand_double(ledgers->random);

	block->count = MIN(1 / chance + rounding, UINT32_MAX);
	if (chance < 1)
		block->bytes = block->bytes / chance + rounding;
}

static inline void allocate(struct ledger *ledger, const struct heap_event *event)
{
	struct live_block block = { .address = event->block.address,
				    .bytes = event->block.size,
				    .count = 1 };
	struct site_key key = { .stack = event->block.stack,
				.thread = *row_of(&ledger->threads, event->tid),
				.size_class = block.bytes ? 65 - __builtin_clzll(block.bytes) : 1,
				.mark = ledger->all->reducer->mark };

	block.site = table_find_key(&ledger->sites, &key, sizeof(key));
	if (G_UNLIKELY(block.site == TABLE_ABSENT))
		block.site = add_site(ledger, key);
	if (ledger->all->sample_bytes)
		scale_up(ledger->all, &block);
	/* If the address was in use, its block was freed through some other interface. */
	release(ledger, live_blocks_put(&ledger->blocks, block), false);

	struct heap_site *site = touch(ledger, block.site);

	add_block(&site->live, &block);
	add_block(&site->allocated, &block);
	ledger->live += block.bytes;
	if (ledger->live > ledger->most_live) {
		ledger->most_live = ledger->live;
		ledger->peak++;
	}
}

static void move(struct ledger *ledger, uint64_t from, uint64_t to)
{
	struct live_block block = live_blocks_take(&ledger->blocks, from);

	if (!block.address)
		return;
	block.address = to;
	release(ledger, live_blocks_put(&ledger->blocks, block), false);
}

void ledger_apply(struct ledger *ledger, enum heap_event_kind kind, const struct heap_event *event)
{
	if (kind == HEAP_ALLOCATE && event->block.address)
		allocate(ledger, event);
	else if (kind == HEAP_FREE || kind == HEAP_FREE_TEMPORARY)
		release(ledger, live_blocks_take(&ledger->blocks, event->block.address),
			kind == HEAP_FREE_TEMPORARY);
	else if (kind == HEAP_MOVE && event->block.size)
		move(ledger, event->block.address, event->block.size);
	else if (kind == HEAP_FRAME)
		define_stack(ledger, event);
	else if (kind == HEAP_THREAD)
		name_thread(ledger, event);
}

void ledger_prefetch(struct ledger *ledger, uint64_t address)
{
	live_blocks_prefetch(&ledger->blocks, address);
}

/* Moves an amount into the recording. */
static void write_amount(struct ledger *ledger, const struct heap_site *site,
			 enum heap_type event_type, struct amount *amount, uint64_t time)
{
	if (!amount->count)
		return;

	struct reducer *reducer = ledger->all->reducer;
	struct recording *recording = reducer->recording;
	struct point point = { .event_type = heap_type_row(event_type),
			       .location = site->location,
			       .flags = POINT_EXACT };
	struct detail detail = { .size_class = site->key.size_class };
	struct sample sample = { .point = table_intern(&recording->points, point),
				 .stack = site->callers,
				 .thread = site->key.thread,
				 .mark = site->key.mark,
				 .detail = table_intern(&recording->details, detail),
				 .count = amount->count,
				 .weight = amount->bytes,
				 .time = time - MIN(time, reducer->origin) };

	writer_add(recording, &sample);
	*amount = (struct amount){ 0 };
}

static void write_changes(struct ledger *ledger, uint64_t now)
{
	struct reducer *reducer = ledger->all->reducer;

	array_sort_by_first(&ledger->changed); /* in order, they compress well */
	for_each(row, &ledger->changed) {
		struct heap_site *site = &ledger->sites.items[*row];

		reducer->kept += site->allocated.count;
		reducer->recording->info.cut_stacks += site->cut ? site->allocated.count : 0;
		write_amount(ledger, site, HEAP_TYPE_ALLOCATED, &site->allocated, now);
		write_amount(ledger, site, HEAP_TYPE_FREED, &site->freed, now);
		write_amount(ledger, site, HEAP_TYPE_TEMPORARY, &site->temporary, now);
		site->changed = false;
	}
	ledger->changed.count = 0;
	ledger->written_at = now;
}

void ledger_advance(struct ledger *ledger, uint64_t now)
{
	/* Times grow coarser as more stacks allocate, which bounds the size of the recording. */
	uint64_t affordable = ledger->changed.count * 100 * MICROSECOND;
	uint64_t coarsest = CLAMP((now - ledger->program.start) / 4, 10 * MILLISECOND, SECOND);

	ledger->now = now;
	if (ledger->timed_peak != ledger->peak) {
		ledger->timed_peak = ledger->peak;
		ledger->peak_time = now;
	}
	if (now - ledger->written_at >= CLAMP(affordable, 2 * MILLISECOND, coarsest))
		write_changes(ledger, now);
}

void ledger_close(struct ledger *ledger)
{
	write_changes(ledger, ledger->now);
	for_each(site, &ledger->sites) {
		struct amount at_peak = site->peak == ledger->peak ? site->at_peak : site->live;

		write_amount(ledger, site, HEAP_TYPE_PEAK, &at_peak, ledger->peak_time);
		write_amount(ledger, site, HEAP_TYPE_LEAKED, &site->live, ledger->now);
	}
	space_clear(&ledger->program.space);
	table_free(&ledger->stacks);
	table_free(&ledger->threads);
	table_free(&ledger->sites);
	array_free(&ledger->changed);
	live_blocks_free(&ledger->blocks);
	g_free(ledger);
}
