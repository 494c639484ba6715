#include "reduce/stacks/unwind.h"

#include <errno.h>

#include "reduce/space.h"

enum { PAGE = 4096, LARGEST_COPY = 64 << 10 /* by perf_event */ };
enum { FURTHEST_FRAME = 8 << 20 };

struct walk {
	struct unwinder *unwinder;
	const struct sample_record *sample;
	uint32_t tid;
	const uint64_t *chain; /* the user part */
	uint32_t depth;
	bool is_from_proc; /* which gives only two registers */

	/* The frame that has been reached. */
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
	uint32_t location = sites_locate(&unwinder->sites, address, flags);

	if (!location || unwinder->frames.count >= MOST_FRAMES)
		return false;

	struct site site = sites_at(&unwinder->sites, location);

	/* Interpreters push return addresses of their own making, but only into their own code. */
	if (site.flags & SITE_NO_CALL && (strict || !(site.flags & SITE_SCANNED)))
		return false;
	if (unwinder->frames.count == 1)
		walk->first_return = address;
	unwinder->last_location = location;
	walk->site = site;
	/* A handler returns to the very beginning of the code that ends it. */
	if (site.rule->kind == CFI_SIGNAL && flags)
		location = sites_locate(&unwinder->sites, address, 0);
	array_push(&unwinder->frames, location);
	return true;
}

static bool keeps_frame_pointer(const struct site *site)
{
	return site->rule->kind == CFI_NONE || site->flags & SITE_KEEPS_FRAME_POINTER ||
	       (site->rule->kind == CFI_CALLED && site->rule->base == CFI_BP);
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
		sites_ends_thread(&walk->unwinder->sites, walk->unwinder->last_location));
}

/* Why the frame in hand has no caller, though the stack could be read. */
static enum cut why_stuck(const struct walk *walk)
{
	const struct site *site = &walk->site;

	if (walk->is_from_proc && site->rule->kind != CFI_UNUSABLE)
		return CUT_SEEN_LATE;
	if (site->flags & SITE_GENERATED)
		return site->flags & SITE_NO_CODE ? CUT_JIT_GONE : CUT_NO_JIT_RULE;
	if (site->rule->kind == CFI_UNUSABLE)
		return site->flags & SITE_GO ? CUT_GO_SWITCHING : CUT_SWITCHING;
	if (site->flags & SITE_SCANNED)
		return site->flags & SITE_GO ? CUT_NO_GO_TABLE : CUT_NO_TABLE;
	return CUT_TABLE_MISLEADS;
}

/* Go and the JITs keep a frame pointer in whatever makes calls. Other code promises nothing. */
static bool may_lack_frame(const struct site *site)
{
	return site->rule->kind == CFI_NONE &&
	       !(site->flags & (SITE_GO | SITE_GENERATED | SITE_KEEPS_FRAME_POINTER));
}

static void doubt(struct walk *walk)
{
	struct unwinder *unwinder = walk->unwinder;

	if (may_lack_frame(&walk->site) ||
	    (walk->site.flags & SITE_NO_CODE && unwinder->frames.count == 1))
		unwinder->gap = unwinder->gap ?: GAP_UNCHECKED;
}

/* Takes the frame-pointer chain from its link `next`, as far as the rules bear it out. */
static enum cut follow_chain(struct walk *walk, uint32_t next)
{
	struct unwinder *unwinder = walk->unwinder;
	const struct sample_record *sample = walk->sample;
	uint32_t believed = unwinder->frames.count;
	enum gap believed_gap = unwinder->gap;

	for (;; next++) {
		bool has_frame = keeps_frame_pointer(&walk->site);

		if ((!has_frame || next >= walk->depth) && is_root(walk))
			return CUT_NONE;
		if (!has_frame && !spares_frame_pointer(walk))
			break;
		if (next >= walk->depth && sample->flags & SAMPLE_USER_CHAIN_CUT)
			return CUT_CHAIN_ENDS;
		if (!has_frame) {
			array_push(&unwinder->frames, FRAME_GAP);
			unwinder->gap = GAP_NO_FRAME_POINTER;
		}
		doubt(walk);
		if (next >= walk->depth || !arrive(walk, walk->chain[next], LOCATION_RETURN, false))
			break;
		/* %rbp may have pointed at any old data, so after a gap one frame proves little. */
		if (has_frame) {
			believed = unwinder->frames.count;
			believed_gap = unwinder->gap;
		}
	}
	unwinder->frames.count = believed;
	unwinder->gap = believed_gap;
	if (walk->site.rule->kind == CFI_UNUSABLE)
		return why_stuck(walk);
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
		if ((cfi_stack_read(&walk->stack, link + cfi_word_size(&walk->stack), &address) &&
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
	if (!cut || cut == CUT_NO_FILE || walk->site.rule->kind == CFI_UNUSABLE)
		return cut;
	if (is_root(walk))
		return CUT_NONE;
	if (!size)
		return CUT_NOT_CAPTURED;
	/* The chain is all that was asked for. Otherwise it was the copy that failed. */
	if (size == CHAIN_HELP_BYTES || (size < CHAIN_HELP_BYTES && end % PAGE))
		return cut;
	if (walk->sample->flags & SAMPLE_LEAN)
		return CUT_LEAN;
	if (end % PAGE || size > LARGEST_COPY - PAGE)
		return CUT_COPY_ENDS;
	if (walk->unwinder->sites.peek)
		peek_fill_hole(walk->unwinder->sites.peek, walk->tid, end, LARGEST_COPY - size);
	return CUT_HOLE;
}

/* Goes on from the registers that were read from the signal's context. */
static enum cut resume_interrupted(struct walk *walk, uint64_t context)
{
	struct peek *peek = walk->unwinder->sites.peek;
	uint64_t word;

	if (!arrive(walk, walk->frame.registers[CFI_IP], 0, false))
		return CUT_NO_MAPPING;
	walk->sp_is_guessed = false;

	uint64_t sp = walk->frame.registers[CFI_SP];

	if (cfi_stack_read(&walk->stack, sp, &word) ||
	    (peek && !walk->stack.is_32_bit &&
	     peek_interrupted_stack(peek, walk->tid, context, sp, &walk->stack)))
		return CUT_NONE;
	return CUT_SIGNAL_STACK;
}

/*
 * Whether the frame in hand may have no frame pointer, so that %rbp is still its caller's. Its own
 * return address would then lie between the two pointers.
 */
static bool may_hide_caller(struct walk *walk)
{
	enum { MOST_WORDS = 512 };
	struct unwinder *unwinder = walk->unwinder;
	uint64_t at = walk->frame.registers[CFI_SP], word;

	for (unsigned i = 0; at < walk->frame.registers[CFI_BP]; i++) {
		if (i == MOST_WORDS || !cfi_stack_read(&walk->stack, at, &word))
			return true;

		uint32_t location = sites_locate(&unwinder->sites, word, LOCATION_RETURN);

		if (location && !(sites_at(&unwinder->sites, location).flags & SITE_NO_CALL))
			return true;
		at += cfi_word_size(&walk->stack);
	}
	return false;
}

static enum cfi_outcome step_by_frame_pointer(struct walk *walk)
{
	const struct cfi_rule rule = CFI_FRAME_POINTER_RULE(cfi_word_size(&walk->stack));
	struct unwinder *unwinder = walk->unwinder;
	bool is_doubtful = may_lack_frame(&walk->site);
	bool has_gap = is_doubtful && may_hide_caller(walk);
	enum cfi_outcome outcome = cfi_step(&rule, &walk->stack, &walk->frame);

	/* Where %rbp holds data, it may point anywhere. */
	if (outcome == CFI_BEYOND_STACK && walk->depth <= 1 &&
	    walk->frame.registers[CFI_BP] - walk->stack.address > FURTHEST_FRAME)
		return CFI_STUCK;
	if (outcome != CFI_STEPPED)
		return outcome;
	walk->sp_is_guessed = true;
	if (!is_doubtful)
		doubt(walk);
	if (has_gap)
		array_push(&unwinder->frames, FRAME_GAP);
	if (!arrive(walk, walk->frame.registers[CFI_IP], LOCATION_RETURN, false)) {
		unwinder->frames.count -= has_gap;
		return CFI_STUCK;
	}
	unwinder->gap = has_gap ? GAP_NO_TABLE : unwinder->gap;
	return CFI_STEPPED;
}

/* Code with no table: by what the scan found, and failing that by the frame pointer. */
static enum cfi_outcome step_without_table(struct walk *walk)
{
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
	return step_by_frame_pointer(walk);
}

/* It comes out of clone with a result of 0, on an empty stack that no table describes. */
static bool is_new_thread(const struct walk *walk)
{
	return walk->unwinder->frames.count == 1 && walk->site.flags & SITE_SCANNED &&
	       walk->site.flags & SITE_AFTER_SYSTEM_CALL && !walk->frame.registers[CFI_AX];
}

/* A Go frame's pointer is two words below its end, unless the runtime has switched stacks since. */
static bool go_has_switched(const struct walk *walk)
{
	const struct cfi_rule *rule = walk->site.rule;
	const struct cfi_frame *frame = &walk->frame;

	return walk->site.flags & SITE_GO && walk->site.flags & SITE_KEEPS_FRAME_POINTER &&
	       walk->unwinder->frames.count > 1 && rule->kind == CFI_CALLED &&
	       rule->base == CFI_SP && frame->known & 1 << CFI_BP && !walk->sp_is_guessed &&
	       frame->registers[CFI_BP] != frame->registers[CFI_SP] + rule->offset - 16;
}

static enum cut follow_rules(struct walk *walk)
{
	for (;;) {
		const struct cfi_rule *rule = walk->site.rule;
		enum cfi_outcome outcome;
		enum cut cut;

		if (go_has_switched(walk))
			return is_root(walk) ? CUT_NONE : CUT_GO_SWITCHING;
		if (rule->kind == CFI_CALLED && !(walk->site.flags & SITE_SCANNED)) {
			outcome = cfi_step(rule, &walk->stack, &walk->frame);
			walk->sp_is_guessed = false;
			if (outcome == CFI_STEPPED &&
			    !arrive(walk, walk->frame.registers[CFI_IP], LOCATION_RETURN, true))
				outcome = CFI_STUCK;
		} else if (rule->kind == CFI_OUTERMOST) {
			return CUT_NONE;
		} else if (rule->kind == CFI_SIGNAL) {
			uint64_t context = walk->frame.registers[CFI_SP];

			outcome = cfi_step_signal(&walk->stack, &walk->frame);
			if (outcome == CFI_STEPPED && (cut = resume_interrupted(walk, context)))
				return cut;
		} else if (rule->kind == CFI_UNUSABLE) {
			outcome = CFI_STUCK;
		} else if (walk->site.flags & SITE_NO_FILE) {
			return CUT_NO_FILE;
		} else {
			outcome = step_without_table(walk);
		}
		if (outcome == CFI_BEYOND_STACK)
			return leave_copy(walk);
		if (outcome == CFI_STUCK)
			return is_root(walk) || is_new_thread(walk) ? CUT_NONE : why_stuck(walk);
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
	if (sample->flags & SAMPLE_32_BIT) {
		walk->frame.registers[CFI_R12] = sample->user_registers[X86_SI];
		walk->frame.registers[CFI_R13] = sample->user_registers[X86_DI];
	}
	walk->frame.known =
		walk->is_from_proc ? 1u << CFI_SP | 1u << CFI_IP : (1u << CFI_REGISTERS) - 1;
	walk->stack = (struct cfi_stack){ .address = sample->user_registers[X86_SP],
					  .size = sample->stack ? sample->stack_size : 0,
					  .bytes = sample->stack,
					  .is_32_bit = sample->flags & SAMPLE_32_BIT };

	enum cut cut = follow_rules(walk);
	uint64_t climbed = walk->frame.registers[CFI_SP] - sample->user_registers[X86_SP];

	walk->unwinder->bytes_needed |= MIN(climbed, UINT32_MAX);
	return cut;
}

/*
 * In call-stack mode the branch records are the calls that have not returned. They do not see a
 * signal, a tail call, longjmp or a switch of stacks, but the code is then not where a call led.
 */
static enum cut follow_branches(struct walk *walk)
{
	struct unwinder *unwinder = walk->unwinder;
	const struct sample_record *sample = walk->sample;

	for (uint32_t i = 0; i < sample->branch_count; i++) {
		uint64_t call = sample->branches[i].from;

		if (is_kernel_address(call))
			continue;

		uint32_t location = sites_locate(&unwinder->sites, call, 0);
		struct site site = location ? sites_at(&unwinder->sites, location) : walk->site;
		uint32_t callee = sites_locate(&unwinder->sites, sample->branches[i].to, 0);

		if (location && callee &&
		    sites_left_function(&unwinder->sites, callee, unwinder->last_location)) {
			array_push(&unwinder->frames, FRAME_GAP);
			unwinder->gap = GAP_NO_CALL;
		}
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
	uint32_t location = ip == start ? 0 : sites_locate(&unwinder->sites, ip, 0), drop = 1;

	if (location) {
		struct site site = sites_at(&unwinder->sites, location);
		uint32_t caller = site.flags & SITE_RETURNS
					  ? sites_locate(&unwinder->sites, start, LOCATION_RETURN)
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
	struct walk walk = { .unwinder = unwinder,
			     .sample = sample,
			     .tid = record->tid,
			     .chain = sample->chain ? sample->chain + sample->kernel_depth : NULL,
			     .depth = sample->chain ? sample->user_depth : 0,
			     .is_from_proc = record->type == RECORD_WAIT_SEEN };
	bool in_kernel = is_kernel_address(sample->ip);
	bool has_registers = sample->user_registers;
	uint64_t start = has_registers ? sample->user_registers[X86_IP]
			 : walk.depth  ? walk.chain[0]
			 : in_kernel   ? 0
				       : sample->ip;
	enum cut cut;

	unwinder->sites.pid = record->pid;
	unwinder->sites.time = record->time;
	unwinder->sites.is_32_bit = sample->flags & SAMPLE_32_BIT;
	unwinder->frames.count = unwinder->bytes_needed = unwinder->last_location = 0;
	unwinder->gap = GAP_NONE;
	if (!start)
		return in_kernel ? CUT_NONE : CUT_NOT_CAPTURED;

	bool arrived = arrive(&walk, start, 0, false);

	if (caller_has_gone(&walk, arrived)) {
		unwinder->frames.count = 0;
		return CUT_NONE;
	}
	if (!arrived)
		return CUT_NO_MAPPING;
	if (sample->flags & SAMPLE_BRANCHES_ARE_CALLS)
		cut = follow_branches(&walk);
	else
		cut = has_registers ? unwind_copy(&walk) : follow_chain(&walk, 1);
	if (cut && unwinder->frames.count >= MOST_FRAMES)
		cut = CUT_TOO_MANY_FRAMES;
	if (!in_kernel)
		drop_own_frame(&walk, start);
	return cut;
}
