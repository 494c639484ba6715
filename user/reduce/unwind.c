#include "reduce/unwind.h"

#include <errno.h>

#include "reduce/space.h"

enum { MOST_FRAMES = 1 << 17, PAGE = 4096, LARGEST_COPY = 64 << 10 /* by perf_event */ };

struct walk {
	struct unwinder *unwinder;
	const struct sample_record *sample;
	uint32_t tid;
	const uint64_t *chain; /* the user part */
	uint32_t depth;

	/* The frame that has been reached. */
	uint32_t location;
	struct site site;
	struct cfi_frame frame;
	bool sp_is_guessed; /* its callee may have moved the stack pointer by an unknown amount */
	struct cfi_stack stack;
	uint64_t first_return; /* the address in the second frame */
};

/* Goes on to the frame at an address, if that can be one. `strict` wants a call before it. */
static bool arrive(struct walk *walk, uint64_t address, uint16_t flags, bool strict)
{
	struct unwinder *unwinder = walk->unwinder;
	uint32_t location = unwinder->locate(unwinder->context, address, flags);

	if (!location || unwinder->frames.count >= MOST_FRAMES)
		return false;

	struct site site = sites_at(&unwinder->sites, location);

	/* Interpreters push return addresses of their own making, but only into their own code. */
	if (site.flags & SITE_NO_CALL && (strict || !(site.flags & SITE_SCANNED)))
		return false;
	if (unwinder->frames.count == 1)
		walk->first_return = address;
	walk->location = location;
	walk->site = site;
	/* A handler returns to the very beginning of the code that ends it. */
	if (site.rule->kind == CFI_SIGNAL && flags)
		location = unwinder->locate(unwinder->context, address, 0);
	array_push(&unwinder->frames, location);
	return true;
}

static bool keeps_frame_pointer(const struct cfi_rule *rule)
{
	return rule->kind == CFI_NONE || (rule->kind == CFI_CALLED && rule->base == CFI_BP);
}

/* Whether the frame in hand, which has no frame pointer, has left its caller's alone. */
static bool spares_frame_pointer(const struct walk *walk)
{
	const struct cfi_rule *rule = walk->site.rule;

	if (rule->kind == CFI_SIGNAL || walk->site.flags & SITE_IN_PROLOGUE)
		return true;
	for (unsigned i = 1; i < rule->save_count; i++)
		if (rule->saves[i].target == CFI_BP)
			return rule->base == CFI_SP && rule->saves[i].base == CFI_CFA &&
			       rule->offset + (int64_t)rule->saves[i].offset < 0;
	return rule->kind == CFI_CALLED && !(rule->lost & 1 << CFI_BP);
}

static bool is_root(struct walk *walk)
{
	return walk->site.rule->kind == CFI_OUTERMOST ||
	       (walk->unwinder->frames.count > 1 &&
		sites_ends_thread(&walk->unwinder->sites, walk->location));
}

/* Takes the frame-pointer chain from its link `next`, as far as the rules bear it out. */
static enum cut follow_chain(struct walk *walk, uint32_t next)
{
	struct unwinder *unwinder = walk->unwinder;
	const struct sample_record *sample = walk->sample;
	uint32_t believed = unwinder->frames.count;
	bool had_gap = false;

	for (;; next++) {
		bool has_frame = keeps_frame_pointer(walk->site.rule);

		if ((!has_frame || next >= walk->depth) && is_root(walk))
			return CUT_NONE;
		if (!has_frame && !spares_frame_pointer(walk))
			break;
		if (next >= walk->depth && sample->flags & SAMPLE_USER_CHAIN_CUT)
			return CUT_CHAIN_ENDS;
		if (!has_frame) {
			array_push(&unwinder->frames, FRAME_GAP);
			unwinder->has_gap = true;
		}
		if (next >= walk->depth || !arrive(walk, walk->chain[next], LOCATION_RETURN, false))
			break;
		/* %rbp may have pointed at any old data, so after a gap one frame proves little. */
		if (has_frame) {
			believed = unwinder->frames.count;
			had_gap = unwinder->has_gap;
		}
	}
	unwinder->frames.count = believed;
	unwinder->has_gap = had_gap;
	return walk->site.flags & SITE_NO_FILE ? CUT_NO_FILE : CUT_NO_FRAME_POINTER;
}

/* The link of the chain that comes from the frame that %rbp now points to, or 0. */
static uint32_t link_at_frame_pointer(const struct walk *walk)
{
	uint64_t link = walk->sample->user_registers[X86_BP], address;

	if (!(walk->frame.known & 1 << CFI_BP))
		return 0;
	for (uint32_t next = 1; next < walk->depth; next++) {
		if (link == walk->frame.registers[CFI_BP])
			return next;
		if ((cfi_stack_read(&walk->stack, link + 8, &address) &&
		     address != walk->chain[next]) ||
		    !cfi_stack_read(&walk->stack, link, &link))
			break;
	}
	return 0;
}

/* Where the copy ends, the chain may go on. */
static enum cut leave_copy(struct walk *walk)
{
	uint32_t next = link_at_frame_pointer(walk);
	uint64_t size = walk->stack.size, end = walk->stack.address + size;
	enum cut cut = next ? follow_chain(walk, next) : CUT_NO_FRAME_POINTER;

	walk->unwinder->bytes_needed = UINT32_MAX;
	if (cut != CUT_NO_FRAME_POINTER)
		return cut;
	if (is_root(walk))
		return CUT_NONE;
	if (!size)
		return CUT_NOT_CAPTURED;
	if (end % PAGE || size > LARGEST_COPY - PAGE || size == CHAIN_HELP_BYTES)
		return size <= CHAIN_HELP_BYTES ? cut : CUT_COPY_ENDS;
	if (walk->unwinder->sites.peek)
		peek_fill_hole(walk->unwinder->sites.peek, walk->tid, end, LARGEST_COPY - size);
	return CUT_HOLE;
}

static enum cut leave_signal_frame(struct walk *walk)
{
	struct peek *peek = walk->unwinder->sites.peek;
	uint64_t context = walk->frame.registers[CFI_SP], word;

	if (cfi_step_signal(&walk->stack, &walk->frame) != CFI_STEPPED)
		return CUT_COPY_ENDS;
	if (!arrive(walk, walk->frame.registers[CFI_IP], 0, false))
		return CUT_NO_RULE;
	walk->sp_is_guessed = false;

	uint64_t sp = walk->frame.registers[CFI_SP];

	if (cfi_stack_read(&walk->stack, sp, &word) ||
	    (peek && peek_interrupted_stack(peek, walk->tid, context, sp, &walk->stack)))
		return CUT_NONE;
	return CUT_SIGNAL_STACK;
}

/* Code with no table: by what the scan found, and failing that by the frame pointer. */
static enum cfi_outcome step_without_table(struct walk *walk)
{
	const struct cfi_rule by_frame_pointer = CFI_FRAME_POINTER_RULE;
	const struct site site = walk->site;
	const struct cfi_frame before = walk->frame;
	enum cfi_outcome outcome;

	if (site.rule->kind == CFI_CALLED && (site.rule->base == CFI_BP || !walk->sp_is_guessed)) {
		outcome = cfi_step(site.rule, &walk->stack, &walk->frame);
		if (outcome == CFI_BEYOND_STACK)
			return outcome;
		if (outcome == CFI_STEPPED &&
		    arrive(walk, walk->frame.registers[CFI_IP], LOCATION_RETURN, !site.jit)) {
			walk->sp_is_guessed = site.flags & SITE_POPS_ARGUMENTS;
			return outcome;
		}
		walk->frame = before;
		if (site.rule->base != CFI_BP)
			return CFI_STUCK;
	}
	outcome = cfi_step(&by_frame_pointer, &walk->stack, &walk->frame);
	if (outcome != CFI_STEPPED)
		return outcome;
	walk->sp_is_guessed = true;
	walk->unwinder->unchecked |= site.flags & SITE_NO_CODE && walk->unwinder->frames.count == 1;
	return arrive(walk, walk->frame.registers[CFI_IP], LOCATION_RETURN, false) ? CFI_STEPPED
										   : CFI_STUCK;
}

static enum cut follow_rules(struct walk *walk)
{
	for (;;) {
		const struct cfi_rule *rule = walk->site.rule;
		enum cfi_outcome outcome;
		enum cut cut;

		if (rule->kind == CFI_CALLED && !(walk->site.flags & SITE_SCANNED)) {
			outcome = cfi_step(rule, &walk->stack, &walk->frame);
			walk->sp_is_guessed = false;
			if (outcome == CFI_STEPPED &&
			    !arrive(walk, walk->frame.registers[CFI_IP], LOCATION_RETURN, true))
				outcome = CFI_STUCK;
		} else if (rule->kind == CFI_OUTERMOST) {
			return CUT_NONE;
		} else if (rule->kind == CFI_SIGNAL) {
			if ((cut = leave_signal_frame(walk)))
				return cut;
			continue;
		} else if (rule->kind == CFI_UNUSABLE) {
			return CUT_NO_RULE;
		} else if (walk->site.flags & SITE_NO_FILE) {
			return CUT_NO_FILE;
		} else {
			outcome = step_without_table(walk);
		}
		if (outcome != CFI_STEPPED)
			return outcome == CFI_STUCK ? CUT_NO_RULE : leave_copy(walk);
	}
}

static enum cut unwind_copy(struct walk *walk)
{
	static const uint8_t from[CFI_REGISTERS] = { X86_AX,  X86_DX,  X86_CX,	X86_BX,	 X86_SI,
						     X86_DI,  X86_BP,  X86_SP,	X86_R8,	 X86_R9,
						     X86_R10, X86_R11, X86_R12, X86_R13, X86_R14,
						     X86_R15, X86_IP };
	const struct sample_record *sample = walk->sample;

	for (unsigned n = 0; n < CFI_REGISTERS; n++)
		walk->frame.registers[n] = sample->user_registers[from[n]];
	walk->frame.known = (1u << CFI_REGISTERS) - 1;
	walk->stack = (struct cfi_stack){ sample->user_registers[X86_SP],
					  sample->stack ? sample->stack_size : 0, sample->stack };

	enum cut cut = follow_rules(walk);
	uint64_t climbed = walk->frame.registers[CFI_SP] - sample->user_registers[X86_SP];

	walk->unwinder->bytes_needed |= MIN(climbed, UINT32_MAX);
	return cut;
}

/* In call-stack mode the branch records are the calls that have not returned. */
static enum cut follow_branches(struct walk *walk)
{
	struct unwinder *unwinder = walk->unwinder;
	const struct sample_record *sample = walk->sample;

	for (uint32_t i = 0; i < sample->branch_count; i++) {
		uint64_t call = sample->branches[i].from;

		if (is_kernel_address(call))
			continue;

		uint32_t location = unwinder->locate(unwinder->context, call, 0);
		struct site site = location ? sites_at(&unwinder->sites, location) : walk->site;

		/* If the code cannot be read, any address inside the call names it rightly. */
		if (!location ||
		    !arrive(walk, call + (site.call_length ?: 1), LOCATION_RETURN, false))
			return CUT_BRANCHES_END;
	}
	return is_root(walk) ? CUT_NONE : CUT_BRANCHES_END;
}

/* exit and execve go on in the kernel after the memory that called them has gone. */
static bool caller_has_gone(const struct walk *walk, bool arrived)
{
	const struct sample_record *sample = walk->sample;

	return is_kernel_address(sample->ip) && sample->user_registers &&
	       sample->user_registers[X86_AX] == (uint64_t)-ENOSYS &&
	       (!arrived || (!sample->stack_size && walk->depth <= 1));
}

/*
 * Takes out the frame that is the sample's own. A precise sample names an instruction, but has the
 * registers that followed it, which after a call or a return are another function's.
 */
static void drop_own_frame(struct walk *walk, uint64_t start)
{
	struct unwinder *unwinder = walk->unwinder;
	uint64_t ip = walk->sample->ip;
	uint32_t location = ip == start ? 0 : unwinder->locate(unwinder->context, ip, 0), drop = 1;

	if (location) {
		struct site site = sites_at(&unwinder->sites, location);
		uint32_t caller =
			site.flags & SITE_RETURNS
				? unwinder->locate(unwinder->context, start, LOCATION_RETURN)
				: 0;

		if (caller) {
			unwinder->frames.items[0] = caller;
			return;
		}
		if (unwinder->frames.count > 1 && walk->first_return == ip + site.call_length &&
		    site.call_length)
			drop = 2;
	}
	unwinder->frames.count -= drop;
	memmove(unwinder->frames.items, unwinder->frames.items + drop,
		unwinder->frames.count * sizeof(uint32_t));
}

enum cut unwind(struct unwinder *unwinder, const struct record *record)
{
	const struct sample_record *sample = &record->sample;
	struct walk walk = { unwinder, sample, record->tid,
			     sample->chain ? sample->chain + sample->kernel_depth : NULL,
			     sample->chain ? sample->user_depth : 0 };
	bool in_kernel = is_kernel_address(sample->ip);
	bool has_registers = sample->user_registers && !(sample->flags & SAMPLE_32_BIT);
	uint64_t start = has_registers ? sample->user_registers[X86_IP]
			 : walk.depth  ? walk.chain[0]
			 : in_kernel   ? 0
				       : sample->ip;
	enum cut cut;

	unwinder->sites.pid = record->pid;
	unwinder->sites.time = record->time;
	unwinder->frames.count = unwinder->bytes_needed = 0;
	unwinder->has_gap = unwinder->unchecked = false;
	if (!start)
		return in_kernel ? CUT_NONE : CUT_NOT_CAPTURED;

	bool arrived = arrive(&walk, start, 0, false);

	if (caller_has_gone(&walk, arrived)) {
		unwinder->frames.count = 0;
		return CUT_NONE;
	}
	if (!arrived)
		return CUT_NO_FILE;
	if (sample->flags & SAMPLE_BRANCHES_ARE_CALLS)
		cut = follow_branches(&walk);
	else
		cut = has_registers ? unwind_copy(&walk) : follow_chain(&walk, 1);
	if (!in_kernel)
		drop_own_frame(&walk, start);
	return cut;
}
