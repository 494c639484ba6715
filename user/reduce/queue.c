#include "reduce/queue.h"

#include <string.h>

#include "base/sort.h"

enum { BLOCK_BYTES = 256 << 10 };

/* Records leave in nearly the order in which they came, so memory is handed out in blocks. */
struct block {
	struct block *next;
	size_t size, used, records;
	uint8_t bytes[];
};

struct held_record {
	struct block *block;
	struct record record;
	uint8_t parts[];
};

static void retire(struct queue *queue, struct block *block)
{
	if (block->size > BLOCK_BYTES) {
		g_free(block);
		return;
	}
	block->next = queue->spare;
	queue->spare = block;
}

static void begin_block(struct queue *queue, size_t size)
{
	struct block *block = queue->spare;

	if (block && size <= BLOCK_BYTES)
		queue->spare = block->next;
	else
		block = g_malloc(sizeof(*block) + MAX(size, BLOCK_BYTES));
	if (queue->block && !queue->block->records)
		retire(queue, queue->block);
	*block = (struct block){ .size = MAX(size, BLOCK_BYTES) };
	queue->block = block;
}

static struct held_record *hold(struct queue *queue, size_t part_bytes)
{
	size_t size = (sizeof(struct held_record) + part_bytes + 7) & ~(size_t)7;

	if (!queue->block || queue->block->size - queue->block->used < size)
		begin_block(queue, size);

	struct block *block = queue->block;
	struct held_record *held = (void *)(block->bytes + block->used);

	block->used += size;
	block->records++;
	held->block = block;
	return held;
}

static const void *keep(uint8_t **at, const void *part, size_t size)
{
	if (!part)
		return NULL;
	*at += size;
	return memcpy(*at - size, part, size);
}

void queue_add(struct queue *queue, const struct record *record)
{
	static const struct sample_record no_parts;
	bool is_sample = record->type == RECORD_SAMPLE || record->type == RECORD_WAIT_STACK ||
			 record->type == RECORD_WAIT_SEEN;
	const struct sample_record *given = is_sample ? &record->sample : &no_parts;
	size_t registers = X86_REGISTERS * sizeof(uint64_t);
	size_t chain = ((size_t)given->kernel_depth + given->user_depth) * sizeof(*given->chain);
	size_t branches = given->branch_count * sizeof(*given->branches);
	bool one_set = given->registers == given->user_registers;
	size_t sets = !!given->registers + (given->user_registers && !one_set);
	size_t name = record->name ? strlen(record->name) + 1 : 0;
	struct held_record *held =
		hold(queue, sets * registers + chain + branches + given->stack_size + name);
	struct sample_record *sample = &held->record.sample;
	uint8_t *at = held->parts;

	held->record = *record;
	if (is_sample) {
		sample->registers = keep(&at, given->registers, registers);
		sample->user_registers =
			one_set ? sample->registers : keep(&at, given->user_registers, registers);
		sample->chain = keep(&at, given->chain, chain);
		sample->branches = keep(&at, given->branches, branches);
		sample->stack = keep(&at, given->stack, given->stack_size);
	}
	held->record.name = keep(&at, record->name, name);
	array_push(&queue->entries, (struct queued){ .time = record->time, .held = held });
}

void queue_lend(struct queue *queue, const struct record *record)
{
	struct held_record *held = hold(queue, 0);

	held->record = *record;
	array_push(&queue->entries, (struct queued){ .time = record->time, .held = held });
}

const struct record *queue_coming(const struct queue *queue, size_t places)
{
	size_t at = queue->taken + places;

	return at < queue->entries.count ? &queue->entries.items[at].held->record : NULL;
}

void queue_take(struct queue *queue, uint64_t horizon,
		void (*take)(void *context, const struct record *record), void *context)
{
	size_t taken = 0;

	array_sort_by_first(&queue->entries);
	for (; taken < queue->entries.count && queue->entries.items[taken].time <= horizon;
	     taken++) {
		struct held_record *held = queue->entries.items[taken].held;

		queue->taken = taken;
		if (take)
			take(context, &held->record);
		if (!--held->block->records && held->block != queue->block)
			retire(queue, held->block);
	}
	queue->taken = 0;
	if (!taken)
		return;
	queue->entries.count -= taken;
	memmove(queue->entries.items, queue->entries.items + taken,
		queue->entries.count * sizeof(struct queued));
}

void queue_free(struct queue *queue)
{
	queue_take(queue, UINT64_MAX, NULL, NULL);
	g_free(queue->block);
	while (queue->spare) {
		struct block *block = queue->spare;

		queue->spare = block->next;
		g_free(block);
	}
	array_free(&queue->entries);
	queue->block = NULL;
}
