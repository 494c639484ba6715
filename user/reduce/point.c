/* Boils a sample's registers down to what skid correction can use, so that no value is kept. */
#include <asm/processor-flags.h>

#include "reduce/state.h"

static void add_registers(struct point *point, const struct sample_record *sample)
{
	const uint64_t *registers = sample->registers;
	uint64_t flags = registers[X86_FLAGS];

	point->flags |= POINT_HAS_REGISTERS | (registers[X86_CX] ? 0 : POINT_RCX_ZERO) |
			(flags & X86_EFLAGS_CF ? POINT_CARRY : 0) |
			(flags & X86_EFLAGS_PF ? POINT_PARITY : 0) |
			(flags & X86_EFLAGS_ZF ? POINT_ZERO : 0) |
			(flags & X86_EFLAGS_SF ? POINT_SIGN : 0) |
			(flags & X86_EFLAGS_OF ? POINT_OVERFLOW : 0) |
			(flags & X86_EFLAGS_RF ? POINT_RESTARTED : 0);
	for (unsigned n = X86_AX; n <= X86_R15; n++)
		point->registers_at_ip |= (registers[n] == sample->ip) << n;
}

/* A return from an interrupt, or a record that leads past the sample, says nothing of its origin.
 */
static const struct branch *newest_branch(const struct sample_record *sample)
{
	const struct branch *branch = sample->branches;

	if (!sample->branch_count || sample->flags & SAMPLE_BRANCHES_ARE_CALLS || !branch->from ||
	    branch->to > sample->ip ||
	    is_kernel_address(branch->from) != is_kernel_address(sample->ip))
		return NULL;
	return branch;
}

static void add_origin(struct reducer *reducer, struct program *program, struct point *point,
		       const struct sample_record *sample)
{
	const struct branch *newest = newest_branch(sample);
	size_t word_size = sample->flags & SAMPLE_32_BIT ? 4 : 8;
	uint64_t top = 0;

	if (newest && newest->to == sample->ip) {
		point->flags |= POINT_FROM_BRANCH;
		point->from = reducer_locate(reducer, program, newest->from, 0);
	} else if (newest) {
		point->flags |= POINT_FELL_THROUGH;
	} else if (sample->stack_size >= word_size && !is_kernel_address(sample->ip)) {
		memcpy(&top, sample->stack, word_size);

		const struct mapping *mapping = space_find(&program->space, top - 1);

		if (mapping && mapping->executable) {
			point->flags |= POINT_FROM_STACK;
			point->from = reducer_locate(reducer, program, top, LOCATION_RETURN);
		}
	}
}

static struct recent_point *recent_slot(const struct recent_points *recent,
					struct recent_point wanted)
{
	/* Hot code is dense, so its entries stay close together too. */
	uint32_t at = wanted.offset / 2 +
		      (wanted.module + wanted.event_type * 7 + wanted.flags * 31) * 40503;

	return &recent->slots[at & (recent->count - 1)];
}

static void widen_recent(struct recent_points *recent)
{
	enum { FEWEST = 1 << 16 };
	struct recent_points old = *recent;

	recent->count = MAX(4 * old.count, FEWEST);
	recent->slots = g_new0(struct recent_point, recent->count);
	for (uint32_t i = 0; i < old.count; i++)
		if (old.slots[i].row)
			*recent_slot(recent, old.slots[i]) = old.slots[i];
	g_free(old.slots);
}

/* A sample that is soon to come is most often in the same mapping. */
static void fetch_ahead(const struct reducer *reducer, const struct mapping *mapping,
			struct recent_point like)
{
	const struct record *coming = reducer->queue.coming;

	if (!coming || coming->type != RECORD_SAMPLE)
		return;

	struct location location = { coming->sample.ip - mapping->start + mapping->offset,
				     mapping->module };

	like.offset = location.offset;
	__builtin_prefetch(recent_slot(&reducer->recent_points, like));
	table_prefetch(&reducer->recording->locations, &location);
}

/* One look in one cache line, where the tables of locations and points take four. */
static struct recent_point *find_recent(struct reducer *reducer, struct program *program,
					const struct point *point, uint64_t ip)
{
	enum { FEW_POINTS = 4096, MOST_RECENT = 1 << 20 };
	struct recent_points *all = &reducer->recent_points;
	uint32_t points = reducer->recording->points.count;

	if (point->from || point->registers_at_ip || point->event_type > UINT16_MAX ||
	    points < FEW_POINTS)
		return NULL;

	const struct mapping *mapping = reducer_mapping(reducer, program, ip);

	if (!mapping || ip - mapping->start + mapping->offset > UINT32_MAX)
		return NULL;
	if (all->count < MIN(points, MOST_RECENT))
		widen_recent(all);

	struct recent_point wanted = { ip - mapping->start + mapping->offset, mapping->module,
				       point->event_type, point->flags };
	struct recent_point *recent = recent_slot(all, wanted);

	fetch_ahead(reducer, mapping, wanted);
	if (recent->offset != wanted.offset || recent->module != wanted.module ||
	    recent->event_type != wanted.event_type || recent->flags != wanted.flags)
		*recent = wanted;
	return recent;
}

static uint32_t guest_point(struct recording *recording, uint32_t event_type)
{
	struct module guest = { .path = recording_string(recording, "[guest]") };
	struct location location = { .module = table_intern(&recording->modules, guest) };
	struct point point = { .event_type = event_type,
			       .location = table_intern(&recording->locations, location) };

	return table_intern(&recording->points, point);
}

uint32_t point_of(struct reducer *reducer, struct program *program,
		  const struct sample_record *sample)
{
	struct point point = { sample->event_type };

	if (G_UNLIKELY(sample->flags & SAMPLE_IN_GUEST))
		return guest_point(reducer->recording, sample->event_type);
	if (sample->flags & SAMPLE_EXACT) {
		point.flags = POINT_EXACT;
	} else {
		if (sample->registers)
			add_registers(&point, sample);
		add_origin(reducer, program, &point, sample);
	}

	struct recent_point *recent = find_recent(reducer, program, &point, sample->ip);

	if (recent && recent->row)
		return recent->row;

	struct recording *recording = reducer->recording;
	uint32_t locations = recording->locations.count, row = recording->points.count;

	point.location = reducer_locate(reducer, program, sample->ip, 0);
	if (point.location >= locations)
		array_push(&recording->points, point);
	else
		row = table_intern(&recording->points, point);
	if (recent)
		recent->row = row;
	return row;
}
