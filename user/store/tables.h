/*
 * The rows of a recording. They refer to one another by position, and row 0 of every table is
 * all zeros and means "none". Fields that hold text are numbers in the recording's string pool.
 * Rows have no padding. Add fields and enum values only at the end, and list fields in schema.c.
 */
#pragma once

#include <stdint.h>

/* ---- What was sampled: written while collecting, and never changed. ---- */

enum event_unit { UNIT_EVENTS, UNIT_NANOSECONDS, UNIT_BYTES };

enum event_kind {
	KIND_SAMPLED, /* a counter or the timer */
	KIND_BLOCKED, /* off the CPU, asleep */
	KIND_RUNNABLE, /* off the CPU, waiting for one */
	KIND_HEAP,
	KIND_CALLS,
	KIND_RUNNING, /* on a CPU, timed by its switches and placed by its samples */
	KIND_WALL_CLOCK, /* has no samples: readers add up running, blocked and runnable */
	KIND_UNKNOWN, /* never stored: a later version's kind reads as this */
};

/* What can cause an event, which decides how its skid is corrected. */
enum event_cause {
	CAUSE_TIME, /* cycles and timers: whichever instruction the processor waited for */
	CAUSE_INSTRUCTION, /* any instruction, equally */
	CAUSE_BRANCH,
	CAUSE_MEMORY,
	CAUSE_EXACT, /* the address is right as it is: software events, waits, allocations */
};

/* An event as recorded: what a sample's weight measures. */
struct event_type {
	uint32_t name;
	uint32_t unit; /* enum event_unit */
	uint32_t kind; /* enum event_kind */
	uint32_t cause; /* enum event_cause */
};

/*
 * The event types of a heap recording, all of kind KIND_HEAP. A sample counts blocks and weighs
 * their bytes, and has the stack, thread and size class of their allocation.
 */
enum heap_type {
	HEAP_TYPE_ALLOCATED,
	HEAP_TYPE_PEAK, /* live when their process had the most bytes live, and timed then */
	HEAP_TYPE_LEAKED, /* live when their process ended */
	HEAP_TYPE_TEMPORARY, /* freed by their thread's next call */
	HEAP_TYPE_FREED, /* what is live at any time is what was allocated, less this */
	HEAP_TYPES
};

/* In a heap recording, the row of `event_types` for each. */
static inline unsigned heap_type_row(enum heap_type event_type)
{
	return event_type + 1;
}

/* One program in one process: exec and pid reuse each begin a new row. */
struct process {
	uint64_t start; /* on the collector's clock; 0 if older than the recording */
	uint32_t pid, name, parent;
	uint32_t serial; /* keeps apart processes that are otherwise alike */
};

/* A thread that is renamed begins a new row with the same process and tid. */
struct thread {
	uint32_t process, tid, name;
};

enum module_kind {
	MODULE_UNKNOWN, /* no mapping covers the address */
	MODULE_FILE, /* offsets are file offsets */
	MODULE_VDSO, /* offsets are from its start */
	MODULE_KERNEL, /* offsets are from _stext */
	MODULE_KERNEL_MODULE, /* offsets are from its text's start */
	MODULE_KERNEL_CODE, /* a BPF program or a trampoline; `path` is its symbol */
	MODULE_JIT, /* all of one process's anonymous code; offsets are addresses */
	MODULE_CUT, /* stands at the root of a stack whose outer frames are missing */
	MODULE_INTERPRETED, /* one process's interpreted code: see struct interpreted_frame */
};

struct module {
	uint32_t kind; /* enum module_kind */
	uint32_t path;
	uint32_t build_id; /* in hex */
	uint32_t process; /* of MODULE_JIT */
	/* The file as it was when mapped; all 0 if it could not be opened and verified.
	 * Another tool's recording may give the inode alone, and MODULE_KERNEL_CODE the size. */
	uint64_t size, modified, inode;
	uint64_t digest, changed; /* see machine/fingerprint.c; 0 where they were not taken */
};

enum {
	LOCATION_RETURN = 1, /* a return address: it is named by the byte before it */
	LOCATION_DATA = 2, /* not code; in a MODULE_FILE, `offset` is the address as nm prints it */
};

struct location {
	uint64_t offset;
	uint32_t module;
	uint16_t flags;
	uint16_t version; /* tells apart JIT code that used the same address at different times */
};

/* A stack is its innermost call. The sampled location is not part of it. */
struct call {
	uint32_t caller; /* an earlier row */
	uint32_t location;
};

enum {
	POINT_EXACT = 1 << 0, /* the hardware named the instruction itself */
	/* Only older recordings have this and POINT_FELL_THROUGH: see struct branch_path. */
	POINT_FROM_BRANCH = 1 << 1, /* `from` is the newest branch record, which led here */
	POINT_FROM_STACK = 1 << 2, /* `from` is the code address on top of the stack */
	POINT_FELL_THROUGH = 1 << 3, /* the newest branch record did not lead here */
	POINT_HAS_REGISTERS = 1 << 4, /* the bits below, and `registers_at_ip`, are valid */
	POINT_RCX_ZERO = 1 << 5,
	POINT_CARRY = 1 << 6,
	POINT_PARITY = 1 << 7,
	POINT_ZERO = 1 << 8,
	POINT_SIGN = 1 << 9,
	POINT_OVERFLOW = 1 << 10,
	POINT_RESTARTED = 1 << 11, /* the resume flag: the instruction faulted, and runs again */
	POINT_RCX_SMALL = 1 << 12, /* too small for a string instruction to be stopped part-way */
};

/* Where a sample fell, uncorrected, with what its registers said about how it got there. */
struct point {
	uint32_t event_type, location;
	uint32_t from; /* a location */
	uint16_t flags;
	uint16_t registers_at_ip; /* bit n: enum x86_register n held the sampled address */
};

enum memory_level {
	LEVEL_UNKNOWN,
	LEVEL_L1,
	LEVEL_L2,
	LEVEL_L3,
	LEVEL_OTHER_CORE,
	LEVEL_RAM,
	LEVEL_REMOTE
};

/* What only some kinds of sample have. */
struct detail {
	uint32_t system_call; /* of a wait: a string */
	uint32_t waker; /* of a wait: a thread */
	uint32_t size_class; /* of an allocation: 1 + the bit length of its size */
	uint32_t data; /* of a memory access: a location */
	uint32_t latency; /* of a memory access, in cycles */
	uint16_t level; /* enum memory_level */
	uint16_t is_store;
};

/* `count` samples that are alike, with their total weight. */
struct sample {
	uint32_t point, stack, thread, cpu;
	uint32_t mark; /* a string */
	uint32_t detail;
	uint64_t count, weight;
	uint64_t time; /* since the recording began, to 10 us; a wait's start; 0 in totals */
};

/* A quantity that is read from time to time, such as a package's power. */
struct time_series {
	uint32_t name, unit;
};

/* One reading. Rows are in time order. */
struct timed_value {
	uint64_t time; /* since the recording began */
	int64_t value;
	uint32_t series, unused;
};

/*
 * What a location in a MODULE_INTERPRETED stands for. Only the running interpreter knows, so it is
 * written while sampling. The location's offset is any number that keeps its frames apart.
 */
struct interpreted_frame {
	uint32_t location;
	uint32_t function, file, line; /* two strings and a number */
};

/* Offsets in a file at which a process was found to run other code than the file's. */
struct replaced_code {
	uint64_t start, end;
	uint32_t module, unused;
};

/* A taken branch. Its ends are as in struct location, but get no names. */
struct taken_branch {
	uint64_t from, to;
	uint32_t from_module, to_module; /* `from` and its module are 0 if it is out of sight */
};

/* A step has neither where the processor does not say. */
enum { STEP_MISPREDICTED = 1 << 0, STEP_PREDICTED = 1 << 1 };

/* One branch record. */
struct branch_step {
	uint32_t older; /* an earlier row: the record before */
	uint32_t branch;
	uint16_t cycles; /* since the record before; 0 if unknown */
	uint16_t flags;
};

enum { LONGEST_PATH = 32 };

/* How a sample's location was reached. Only some samples keep theirs. Rows are in time order. */
struct branch_path {
	uint64_t time; /* roughly */
	uint32_t event_type, location;
	uint32_t step; /* the newest */
	uint16_t samples; /* that it stands for */
	uint16_t overrun; /* one more than the events since the overflow; 0 if unknown */
};

/* A time that a benchmark harness has reported. Rows are in time order. */
struct measurement {
	uint64_t to, from; /* it was made within these; equal if that is not known */
	uint64_t length; /* of the iterations that count, which were the last; 0 if all count */
	uint64_t picoseconds; /* of one iteration */
	uint32_t benchmark; /* a string */
	uint32_t harness; /* enum harness */
};

/* ---- Names: worked out afterwards, and replaced as a whole by `sepctl resolve`. ---- */

/* A function as the programmer knows it, with its cold part, or all its JIT tiers. */
struct function {
	uint32_t name; /* demangled */
	uint32_t module;
	/* Where it is declared. Without a file, `line` is any number that keeps namesakes apart. */
	uint32_t file, line;
};

enum { SCOPE_COARSE_LINE = 1 };

/* A source position. */
struct scope {
	uint32_t function;
	uint32_t file, line;
	uint32_t inlined_at; /* the scope of the call, an earlier row; 0 in a real function */
	uint32_t flags;
};

/* A range of machine code that belongs to one function. */
struct body {
	uint64_t address;
	uint32_t size;
	uint32_t function;
	uint32_t symbol; /* a string: the linker's or runtime's name, such as "spin.cold" */
	uint32_t tier; /* a string, for JIT code */
	uint32_t code, code_size; /* its bytes in `code`; size 0 if they were not kept */
	uint32_t first_line, line_count; /* its rows in `lines` */
	uint32_t is_32_bit, unused;
};

/* Row n describes location n. */
struct place {
	uint64_t address; /* as nm prints it; the offset where there is no ELF file */
	uint32_t module; /* the location's, unless naming knew better */
	uint32_t body; /* 0 if no function covers it */
	uint32_t scope; /* the innermost */
	uint32_t reason; /* a string: why it has no name */
};

/* The scope of a body's instructions from `offset` up to the next row. */
struct line {
	uint32_t offset, scope;
};

/* The name of something that stored code refers to. */
struct label {
	uint64_t address;
	uint32_t module, name;
};

/* A source file as it was when profiled. Its text is in the user's cache, under its hash. */
struct source_file {
	uint32_t path, hash;
	uint32_t module; /* two builds in one recording may come from two versions of a file */
};

/* How often one event type's paths have a branch, each weighed by the samples that it stands for.
 */
struct branch_count {
	uint32_t event_type, branch;
	uint64_t count, mispredicts;
};

/* The same for the code that ran straight from one branch's target to the next one's source. */
struct range_count {
	uint32_t event_type, entry, exit; /* the last two are branches */
	uint32_t unused;
	uint64_t count, cycles; /* 0 if unknown */
};

/* Whether a harness's timer runs at a location, and so in what it calls, unless that says too. */
struct timer_state {
	uint32_t location;
	uint32_t runs;
};

enum { BLAME_WHOLE = 1 << 16 };
enum {
	BLAME_LEAVES_CALL = 1 << 0, /* the cause is in the caller: drop the innermost call */
	BLAME_DOUBTFUL = 1 << 1,
};

/* Skid correction: a share of a point's samples belongs elsewhere. Sorted by point. */
struct blame {
	uint32_t point, location;
	uint32_t share; /* a point's shares add up to BLAME_WHOLE */
	uint32_t flags;
	uint32_t enters_call; /* the cause is in a callee: add this return location to the stack */
};
