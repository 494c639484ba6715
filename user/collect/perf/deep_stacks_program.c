#include "collect/perf/deep_stacks_program.h"

#include <sys/user.h>

#include "base/array.h"
#include "base/clock.h"
#include "machine/bpf_call.h"
#include "machine/kernel_types.h"

/*
 * Each byte takes a nanosecond from a budget that all CPUs share, and which holds this much. So
 * copying stays within the quarter of a CPU that the kernel allows, and the collector keeps up.
 */
#define BURST (20 * MILLISECOND)

enum { R0, R1, R2, R3, R4, AT = 6, END, COUNT, POINTER, FRAME };
enum { PART = -(int)sizeof(struct stack_part), WORD = PART - 8 }; /* in the frame */
enum label { END_IS_KNOWN = 1, PROBE, ANNOUNCE, QUIETLY, CHARGE, NEXT_PAGE, FINISH, LABELS };

#define INSTRUCTION(operation, to, from, offset, number) \
	((struct bpf_insn){ .code = (operation),         \
			    .dst_reg = (to),             \
			    .src_reg = (from),           \
			    .off = (offset),             \
			    .imm = (number) })
#define WITH_NUMBER(operation, to, number) INSTRUCTION(BPF_ALU64 | (operation), to, 0, 0, number)
#define WITH_REGISTER(operation, to, from) \
	INSTRUCTION(BPF_ALU64 | BPF_X | (operation), to, from, 0, 0)
#define SET(to, number) WITH_NUMBER(BPF_MOV, to, number)
#define COPY(to, from) WITH_REGISTER(BPF_MOV, to, from)
#define SUM(to, from, number) COPY(to, from), WITH_NUMBER(BPF_ADD, to, number)
#define MAP(to, kind, fd) \
	INSTRUCTION(BPF_LD | BPF_DW | BPF_IMM, to, kind, 0, fd), INSTRUCTION(0, 0, 0, 0, 0)
#define LOAD(to, base, offset) INSTRUCTION(BPF_LDX | BPF_DW | BPF_MEM, to, base, offset, 0)
#define STORE(base, offset, from) INSTRUCTION(BPF_STX | BPF_DW | BPF_MEM, base, from, offset, 0)
#define FIELD(name) ((int)offsetof(struct stack_part, name))
#define CALL(helper) INSTRUCTION(BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_##helper)
/* A jump's offset holds its label until the program is complete, and a label is an instruction. */
#define JUMP_IF(test, left, number, label) INSTRUCTION(BPF_JMP | (test), left, 0, label, number)
#define JUMP_IF_REGISTER(test, left, right, label) \
	INSTRUCTION(BPF_JMP | BPF_X | (test), left, right, label, 0)
#define LABEL(label) INSTRUCTION(0, 0, 0, label, 0)
#define APPEND(program, ...)                                    \
	do {                                                    \
		const struct bpf_insn code[] = { __VA_ARGS__ }; \
		append(program, code, G_N_ELEMENTS(code));      \
	} while (0)

struct program_text {
	ARRAY(struct bpf_insn) code;
	int labels[LABELS];
};

static void append(struct program_text *text, const struct bpf_insn *code, size_t count)
{
	for (; count--; code++) {
		if (!code->code && code->off)
			text->labels[code->off] = (int)text->code.count;
		else
			array_push(&text->code, *code);
	}
}

#define COMPARE_DEPTH(test, label)                                                        \
	LOAD(R2, FRAME, PART + FIELD(sp)), COPY(R1, END), WITH_REGISTER(BPF_SUB, R1, R2), \
		JUMP_IF(test, R1, DEEPEST_STACK, label)

/*
 * The kernel knows where a process's first stack ends. Thread libraries put a thread's control
 * block, which points to itself, right above its stack.
 */
static bool find_end(struct program_text *text)
{
	enum { MM, START_STACK, THREAD, FSBASE };
	static struct kernel_member members[] = {
		[MM] = { .structure = "task_struct", .name = "mm" },
		[START_STACK] = { .structure = "mm_struct", .name = "start_stack" },
		[THREAD] = { .structure = "task_struct", .name = "thread" },
		[FSBASE] = { .structure = "thread_struct", .name = "fsbase" },
	};
	static bool found;

	found = found || kernel_members_find(members, G_N_ELEMENTS(members));
	/* clang-format off */
	APPEND(text,
	       CALL(get_current_task_btf), COPY(POINTER, R0),
	       COPY(R1, R0), CALL(task_pt_regs),
	       LOAD(R1, R0, offsetof(struct user_regs_struct, rsp)), STORE(FRAME, PART + FIELD(sp), R1),
	       LOAD(R1, R0, offsetof(struct user_regs_struct, rip)), STORE(FRAME, PART + FIELD(ip), R1),
	       LOAD(R0, POINTER, members[MM].offset), JUMP_IF(BPF_JEQ, R0, 0, FINISH),
	       LOAD(END, R0, members[START_STACK].offset),
	       COMPARE_DEPTH(BPF_JLE, END_IS_KNOWN),
	       /* What lies below the first thread's control block is not its stack. */
	       CALL(get_current_pid_tgid), COPY(R1, R0), WITH_NUMBER(BPF_RSH, R1, 32),
	       WITH_REGISTER(BPF_XOR, R0, R1), WITH_NUMBER(BPF_LSH, R0, 32),
	       JUMP_IF(BPF_JEQ, R0, 0, FINISH),
	       LOAD(END, POINTER, members[THREAD].offset + members[FSBASE].offset),
	       COMPARE_DEPTH(BPF_JGT, FINISH),
	       SUM(R1, FRAME, WORD), SET(R2, 8), COPY(R3, END), CALL(probe_read_user),
	       LOAD(R0, FRAME, WORD), JUMP_IF_REGISTER(BPF_JNE, R0, END, FINISH),
	       LABEL(END_IS_KNOWN));
	/* clang-format on */
	return found;
}

/* Leaves AT at the first page that the kernel will not copy. Most samples have none. */
static void pass_kernels_pages(struct program_text *text)
{
	/* clang-format off */
	APPEND(text,
	       LOAD(AT, FRAME, PART + FIELD(sp)), WITH_NUMBER(BPF_AND, AT, -STACK_PAGE), SET(COUNT, 0),
	       LABEL(PROBE),
	       SUM(R1, FRAME, WORD), SET(R2, 8), COPY(R3, AT), CALL(probe_read_user),
	       JUMP_IF(BPF_JNE, R0, 0, ANNOUNCE),
	       WITH_NUMBER(BPF_ADD, AT, STACK_PAGE), JUMP_IF_REGISTER(BPF_JGE, AT, END, FINISH),
	       WITH_NUMBER(BPF_ADD, COUNT, 1), JUMP_IF(BPF_JLT, COUNT, KERNELS_PAGES, PROBE));
	/* clang-format on */
}

static void announce(struct program_text *text, int ring)
{
	/* clang-format off */
	APPEND(text,
	       LABEL(ANNOUNCE),
	       CALL(ktime_get_ns), STORE(FRAME, PART + FIELD(time), R0),
	       CALL(get_smp_processor_id), STORE(FRAME, PART + FIELD(cpu), R0),
	       STORE(FRAME, PART + FIELD(address), AT), STORE(FRAME, PART + FIELD(end), END),
	       MAP(R1, BPF_PSEUDO_MAP_FD, ring), SET(R2, BPF_RB_AVAIL_DATA), CALL(ringbuf_query),
	       SET(R4, BPF_RB_NO_WAKEUP), JUMP_IF(BPF_JLT, R0, STACK_RING_BYTES / 8, QUIETLY),
	       SET(R4, BPF_RB_FORCE_WAKEUP),
	       LABEL(QUIETLY),
	       MAP(R1, BPF_PSEUDO_MAP_FD, ring), SUM(R2, FRAME, PART),
	       SET(R3, sizeof(struct stack_part)), CALL(ringbuf_output),
	       JUMP_IF(BPF_JNE, R0, 0, FINISH));
	/* clang-format on */
}

/* The budget's word is the time up to which it is spent. */
static void charge(struct program_text *text, int budget)
{
	/* clang-format off */
	APPEND(text,
	       MAP(R1, BPF_PSEUDO_MAP_VALUE, budget), LOAD(R2, R1, 0),
	       LOAD(R0, FRAME, PART + FIELD(time)), JUMP_IF_REGISTER(BPF_JGT, R2, R0, FINISH),
	       WITH_NUMBER(BPF_SUB, R0, BURST), JUMP_IF_REGISTER(BPF_JGT, R2, R0, CHARGE),
	       COPY(R2, R0),
	       LABEL(CHARGE),
	       WITH_REGISTER(BPF_ADD, R2, END), WITH_REGISTER(BPF_SUB, R2, AT), STORE(R1, 0, R2));
	/* clang-format on */
}

/* A page that is absent reads as zeros. */
static void copy_pages(struct program_text *text, int ring)
{
	/* clang-format off */
	APPEND(text,
	       SET(COUNT, 0),
	       LABEL(NEXT_PAGE),
	       MAP(R1, BPF_PSEUDO_MAP_FD, ring), SET(R2, sizeof(struct stack_part) + STACK_PAGE),
	       SET(R3, 0), CALL(ringbuf_reserve), JUMP_IF(BPF_JEQ, R0, 0, FINISH), COPY(POINTER, R0),
	       SUM(R1, R0, sizeof(struct stack_part)), SET(R2, STACK_PAGE), COPY(R3, AT),
	       CALL(probe_read_user),
	       LOAD(R0, FRAME, PART + FIELD(cpu)), STORE(POINTER, FIELD(cpu), R0),
	       CALL(ktime_get_ns), STORE(POINTER, FIELD(time), R0),
	       COPY(R1, POINTER), SET(R2, BPF_RB_NO_WAKEUP), CALL(ringbuf_submit),
	       WITH_NUMBER(BPF_ADD, AT, STACK_PAGE), JUMP_IF_REGISTER(BPF_JGE, AT, END, FINISH),
	       WITH_NUMBER(BPF_ADD, COUNT, 1),
	       JUMP_IF(BPF_JLE, COUNT, DEEPEST_STACK / STACK_PAGE, NEXT_PAGE));
	/* clang-format on */
}

int deep_stacks_load_program(int ring, int budget)
{
	struct program_text text = { 0 };
	bool possible = find_end(&text);
	union bpf_attr attr;

	pass_kernels_pages(&text);
	announce(&text, ring);
	charge(&text, budget);
	copy_pages(&text, ring);
	/* 1 lets the sample be written as usual. */
	APPEND(&text, LABEL(FINISH), SET(R0, 1), INSTRUCTION(BPF_JMP | BPF_EXIT, 0, 0, 0, 0));
	for_each(jump, &text.code)
		if (BPF_CLASS(jump->code) == BPF_JMP && jump->off)
			jump->off =
				(int16_t)(text.labels[jump->off] - (jump - text.code.items) - 1);

	memset(&attr, 0, sizeof(attr));
	attr.prog_type = BPF_PROG_TYPE_PERF_EVENT;
	attr.insn_cnt = text.code.count;
	attr.insns = (uintptr_t)text.code.items;
	attr.license = (uintptr_t) "GPL";
	g_strlcpy(attr.prog_name, "sep_deep_stacks", sizeof(attr.prog_name));

	int program = possible ? bpf(BPF_PROG_LOAD, &attr) : -1;

	array_free(&text.code);
	return program;
}
