/* The events that need no other table: perf's generic ones, and those that the presets use. */
#include <linux/perf_event.h>
#include <string.h>

#include "events/catalogue.h"

struct variant {
	enum design designs;
	uint64_t code;
	uint8_t slots; /* as in struct encoding */
};

struct builtin {
	const char *names[6];
	const char *summary;
	enum event_cause cause;
	uint32_t type;
	uint64_t config;
	struct variant variants[5]; /* the first that fits */
	uint64_t extra;
	uint16_t metric; /* the code that counts it, where the core has topdown's register */
	bool precise;
};

enum { LAST_CACHE_REQUESTS = 0x4f2e, LAST_CACHE_MISSES = 0x412e };

#define GENERIC(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define CODED PERF_TYPE_RAW, 0
#define CACHE(cache, operation, result)                                                 \
	CAUSE_MEMORY, PERF_TYPE_HW_CACHE,                                               \
		PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 | \
			PERF_COUNT_HW_CACHE_RESULT_##result << 16

/* clang-format off */
static const struct builtin builtins[] = {
	{ { "cycles", "cpu-cycles", "cpu_clk_unhalted.thread", "cpu_clk_unhalted.core" },
	  "Clock ticks while the core is not halted", CAUSE_TIME, GENERIC(CPU_CYCLES),
	  { { ANY_INTEL, 0x003c }, { ANY_AMD, 0x0076 } } },
	{ { "instructions", "inst_retired.any" }, "Instructions retired",
	  CAUSE_INSTRUCTION, GENERIC(INSTRUCTIONS), { { ANY_INTEL | ANY_AMD, 0x00c0 } } },
	{ { "ref-cycles", "cpu_clk_unhalted.ref_tsc" },
	  "Unhalted ticks of a clock whose speed never changes", CAUSE_TIME, GENERIC(REF_CPU_CYCLES),
	  { { ANY_INTEL, FIXED_CODE(2) }, { SINCE_ZEN_4, 0x100000120 } } },
	{ { "bus-cycles" }, "Unhalted ticks of the reference clock", CAUSE_TIME, GENERIC(BUS_CYCLES),
	  { { ANY_INTEL, 0x013c } } },
	{ { "branches", "branch-instructions", "br_inst_retired.all_branches", "branch-loads" },
	  "Branches retired", CAUSE_BRANCH, GENERIC(BRANCH_INSTRUCTIONS),
	  { { ANY_INTEL, 0x00c4 }, { ANY_AMD, 0x00c2 } } },
	{ { "branch-misses", "br_misp_retired.all_branches", "branch-load-misses" },
	  "Mispredicted branches retired", CAUSE_BRANCH, GENERIC(BRANCH_MISSES),
	  { { ANY_INTEL, 0x00c5 }, { ANY_AMD, 0x00c3 } } },
	{ { "cache-references", "longest_lat_cache.reference" },
	  "Requests to the last cache on Intel, and to L2 on AMD",
	  CAUSE_MEMORY, GENERIC(CACHE_REFERENCES),
	  { { ANY_INTEL, LAST_CACHE_REQUESTS }, { ANY_ZEN, 0xff60 }, { ANY_AMD, 0x077d } } },
	{ { "cache-misses", "longest_lat_cache.miss" }, "Those requests that missed",
	  CAUSE_MEMORY, GENERIC(CACHE_MISSES),
	  { { ANY_INTEL, LAST_CACHE_MISSES }, { ANY_ZEN, 0x0964 }, { ANY_AMD, 0x077e } } },
	{ { "stalled-cycles-frontend", "idle-cycles-frontend" }, "Cycles with nothing to issue",
	  CAUSE_TIME, GENERIC(STALLED_CYCLES_FRONTEND) },
	{ { "stalled-cycles-backend", "idle-cycles-backend" }, "Cycles with nothing to execute",
	  CAUSE_TIME, GENERIC(STALLED_CYCLES_BACKEND) },

	{ { "l1-dcache-loads" }, "Loads", CACHE(L1D, READ, ACCESS),
	  { { SINCE_HASWELL | SMALL_CORES, 0x81d0 }, { ANY_ZEN, 0x0040 } } },
	{ { "l1-dcache-load-misses" }, "Lines brought into the L1 data cache", CACHE(L1D, READ, MISS),
	  { { HASWELL | SKYLAKE | ICE_LAKE, 0x0151 }, { ANY_ZEN, 0xc860 } } },
	{ { "l1-dcache-stores" }, "Stores", CACHE(L1D, WRITE, ACCESS),
	  { { SINCE_HASWELL | SMALL_CORES, 0x82d0 } } },
	{ { "l1-dcache-store-misses" }, "Stores that missed L1", CACHE(L1D, WRITE, MISS) },
	{ { "l1-dcache-prefetches" }, "Prefetches into L1", CACHE(L1D, PREFETCH, ACCESS) },
	{ { "l1-icache-loads" }, "Instruction fetches", CACHE(L1I, READ, ACCESS) },
	{ { "l1-icache-load-misses" }, "Instruction fetches that missed L1", CACHE(L1I, READ, MISS) },
	{ { "llc-loads" }, "Loads that reached the last cache", CACHE(LL, READ, ACCESS) },
	{ { "llc-load-misses" }, "Loads that missed the last cache", CACHE(LL, READ, MISS) },
	{ { "llc-stores" }, "Stores that reached the last cache", CACHE(LL, WRITE, ACCESS) },
	{ { "llc-store-misses" }, "Stores that missed the last cache", CACHE(LL, WRITE, MISS) },
	{ { "dtlb-loads" }, "Translations for loads", CACHE(DTLB, READ, ACCESS) },
	{ { "dtlb-load-misses" }, "Page walks for loads", CACHE(DTLB, READ, MISS) },
	{ { "dtlb-stores" }, "Translations for stores", CACHE(DTLB, WRITE, ACCESS) },
	{ { "dtlb-store-misses" }, "Page walks for stores", CACHE(DTLB, WRITE, MISS) },
	{ { "itlb-loads" }, "Translations for code", CACHE(ITLB, READ, ACCESS) },
	{ { "itlb-load-misses" }, "Page walks for code", CACHE(ITLB, READ, MISS) },
	{ { "node-loads" }, "Loads from memory", CACHE(NODE, READ, ACCESS) },
	{ { "node-load-misses" }, "Loads from another node's memory", CACHE(NODE, READ, MISS) },
	{ { "node-stores" }, "Stores to memory", CACHE(NODE, WRITE, ACCESS) },
	{ { "node-store-misses" }, "Stores to another node's memory", CACHE(NODE, WRITE, MISS) },

	{ { "l1-misses" }, "Loads that missed L1; on AMD, all requests to L2", CAUSE_MEMORY, CODED,
	  { { SINCE_HASWELL, 0x08d1 }, { ANY_ZEN, 0xff60 } } },
	{ { "l2-misses" }, "Loads that missed L2; on AMD and small cores, all requests that did",
	  CAUSE_MEMORY, CODED,
	  { { SINCE_HASWELL, 0x10d1 }, { DARKMONT, 0x10000007f24 }, { SMALL_CORES, 0x0124 },
	    { ANY_INTEL, LAST_CACHE_REQUESTS }, { ANY_ZEN, 0x0964 } } },
	{ { "l3-misses" }, "Loads that missed L3; on small cores, all requests that did",
	  CAUSE_MEMORY, CODED, { { SINCE_HASWELL, 0x20d1 }, { ANY_INTEL, LAST_CACHE_MISSES } } },
	{ { "mem-loads" }, "Loads picked at random, with address, latency and source; see ldlat=",
	  CAUSE_MEMORY, CODED,
	  { { SANDY_BRIDGE | SINCE_HASWELL, 0x01cd }, { SINCE_GRACEMONT, 0x05d0 } },
	  .extra = 3, .precise = true },
	{ { "mem-stores" }, "Stores, with their addresses", CAUSE_MEMORY, CODED,
	  { { COVES, 0x02cd }, { SINCE_HASWELL, 0x82d0 }, { SINCE_GRACEMONT, 0x06d0 } },
	  .precise = true },
	{ { "ibs-ops" }, "Operations picked by IBS, with the address and source of any access",
	  CAUSE_INSTRUCTION, CODED, { { ANY_AMD, 0x00c1 } }, .precise = true },

	{ { "slots", "topdown.slots" }, "Chances to issue an operation: cycles times the core's width",
	  CAUSE_TIME, CODED, { { SINCE_ICE_LAKE, SLOTS_CODE } } },
	{ { "topdown-retiring" }, "Slots whose operation retired", CAUSE_INSTRUCTION, CODED,
	  { { SANDY_BRIDGE | SINCE_HASWELL | SINCE_SKYMONT, 0x02c2 }, { TREMONT | GRACEMONT, 0x00c2 },
	    { CRESTMONT, 0x0072 }, { SINCE_ZEN_4, 0x00c1 } }, .metric = METRIC_CODE(0) },
	{ { "topdown-bad-spec" }, "Slots wasted on a wrong guess", CAUSE_BRANCH, CODED,
	  { { COVES, 0x04a4 }, { TREMONT, 0x0673 }, { SMALL_CORES, 0x0073 } },
	  .metric = METRIC_CODE(1) },
	{ { "topdown-fe-bound" }, "Slots for which the front end had nothing", CAUSE_INSTRUCTION, CODED,
	  { { SANDY_BRIDGE | SINCE_HASWELL | SINCE_SKYMONT, 0x019c }, { SMALL_CORES, 0x0071 },
	    { SINCE_ZEN_4, 0x1000001a0 } }, .metric = METRIC_CODE(2) },
	{ { "topdown-be-bound" }, "Slots for which the back end had no room", CAUSE_TIME, CODED,
	  { { SINCE_ICE_LAKE | SINCE_SKYMONT, 0x02a4 }, { SMALL_CORES, 0x0074 },
	    { SINCE_ZEN_4, 0x100001ea0 } }, .metric = METRIC_CODE(3) },
	{ { "topdown-heavy-ops" }, "Retiring slots of instructions with several operations",
	  CAUSE_INSTRUCTION, CODED, { { COVES, 0x01c2 }, { SINCE_ZEN_4, 0x1000000c2 } },
	  .metric = METRIC_CODE(4) },
	{ { "topdown-br-mispredict" }, "Slots wasted on a mispredicted branch", CAUSE_BRANCH, CODED,
	  { { COVES, 0x08a4 }, { SINCE_GRACEMONT, 0x0473 } }, .metric = METRIC_CODE(5) },
	{ { "topdown-fetch-lat" }, "Slots in cycles when the front end gave nothing at all",
	  CAUSE_INSTRUCTION, CODED,
	  { { GOLDEN_COVE, 0x0600019c, 6 }, { LION_COVE, 0x049c, 8 }, { SINCE_GRACEMONT, 0x7271 },
	    { ZEN_4, 0x1060001a0, 6 }, { ZEN_5, 0x1080001a0, 8 } }, .metric = METRIC_CODE(6) },
	{ { "topdown-mem-bound" }, "Slots lost while waiting for memory", CAUSE_MEMORY, CODED,
	  { { COVES, 0x10a4 } }, .metric = METRIC_CODE(7) },
	{ { "topdown-alloc-bound" }, "Slots lost to the rules on which operations may issue together",
	  CAUSE_INSTRUCTION, CODED, { { SINCE_GRACEMONT, 0x0174 } } },
	{ { "topdown-waiting-cycles" }, "Cycles in which the oldest operation had not finished",
	  CAUSE_TIME, CODED, { { SINCE_ZEN_4, 0x02d6 } } },
	{ { "topdown-load-cycles" }, "Those cycles in which it was a load", CAUSE_MEMORY, CODED,
	  { { SINCE_ZEN_4, 0xa2d6 } } },
	{ { "topdown-branch-restarts" }, "Restarts of the pipeline after a mispredicted branch",
	  CAUSE_BRANCH, CODED, { { SINCE_ZEN_4, 0x00c3 } } },
	{ { "topdown-other-restarts" }, "Restarts of the pipeline for any other reason",
	  CAUSE_INSTRUCTION, CODED, { { ZEN_4, 0x0096 }, { ZEN_5, 0x019f } } },
	{ { "topdown-issued" }, "Slots that issued an operation, retired or not", CAUSE_INSTRUCTION,
	  CODED, { { SANDY_BRIDGE | HASWELL | SKYLAKE, 0x010e }, { SINCE_ZEN_4, 0x07aa } } },
	{ { "topdown-recovery-cycles" }, "Cycles spent recovering from a wrong guess", CAUSE_BRANCH,
	  CODED, { { SANDY_BRIDGE | HASWELL, 0x0100030d }, { SKYLAKE, 0x010d } } },
	{ { "topdown-dropped" }, "Slots whose operation the front end dropped after a wrong guess",
	  CAUSE_BRANCH, CODED, { { ICE_LAKE, 0x100d }, { GOLDEN_COVE, 0x10ad } } },
	{ { "topdown-clears" }, "Flushes of the pipeline, for any reason", CAUSE_BRANCH, CODED,
	  { { ICE_LAKE, 0x0104010d } } },
	{ { "topdown-smt-contention" }, "Slots that went to the core's other thread", CAUSE_TIME, CODED,
	  { { SINCE_ZEN_4, 0x1000060a0 } } },

	{ { "cpu-clock", "timer" }, "Time, by the kernel's timer", CAUSE_TIME, SOFTWARE(CPU_CLOCK) },
	{ { "task-clock" }, "Time on a CPU", CAUSE_TIME, SOFTWARE(TASK_CLOCK) },
	{ { "page-faults", "faults" }, "Page faults", CAUSE_EXACT, SOFTWARE(PAGE_FAULTS) },
	{ { "minor-faults" }, "Page faults that read nothing", CAUSE_EXACT, SOFTWARE(PAGE_FAULTS_MIN) },
	{ { "major-faults" }, "Page faults that read a disk", CAUSE_EXACT, SOFTWARE(PAGE_FAULTS_MAJ) },
	{ { "context-switches", "cs" }, "Switches from one task to another",
	  CAUSE_EXACT, SOFTWARE(CONTEXT_SWITCHES) },
	{ { "cpu-migrations", "migrations" }, "Moves to another CPU",
	  CAUSE_EXACT, SOFTWARE(CPU_MIGRATIONS) },
};
/* clang-format on */

#define for_each_builtin(builtin)                      \
	for (const struct builtin *builtin = builtins; \
	     builtin < builtins + G_N_ELEMENTS(builtins); builtin++)

static const struct builtin *named(const char *name)
{
	for_each_builtin(builtin) if (g_strv_contains(builtin->names, name)) return builtin;
	return NULL;
}

const char *builtin_first_name(const char *name)
{
	return named(name) ? named(name)->names[0] : NULL;
}

static struct encoding encoding_for(const struct builtin *builtin, enum design design)
{
	for (size_t i = 0; i < G_N_ELEMENTS(builtin->variants); i++) {
		const struct variant *variant = &builtin->variants[i];

		if (variant->designs & design)
			return (struct encoding){ .code = variant->code,
						  .extra = builtin->extra,
						  .slots = variant->slots };
	}
	return (struct encoding){ 0 };
}

/* Where the last cache is L2, its events count one level nearer than the presets' names say. */
static uint64_t without_l3(const struct builtin *builtin, uint64_t code)
{
	if (builtin->type != PERF_TYPE_RAW)
		return code;
	return code == LAST_CACHE_REQUESTS ? LAST_CACHE_MISSES
	       : code == LAST_CACHE_MISSES ? 0
					   : code;
}

/* Older kernels list the register's events even where a hypervisor hides it. */
static bool has_metric(const struct builtin *builtin, const struct core_type *type)
{
	g_autofree char *path =
		g_build_filename(PMU_DIRECTORY, type->pmu, "events", builtin->names[0], NULL);

	return type->design & SINCE_ICE_LAKE && processor_here()->has_slots_counter &&
	       g_file_test(path, G_FILE_TEST_EXISTS);
}

static bool encode(const struct event_catalogue *catalogue, const struct builtin *builtin,
		   struct event *event)
{
	const struct processor *processor = processor_here();
	bool exists = builtin->type != PERF_TYPE_RAW;

	for (unsigned i = 0; i < processor->type_count; i++) {
		const struct core_type *type = &processor->types[i];
		bool by_metric =
			catalogue->counting && builtin->metric && has_metric(builtin, type);

		event->on[i] = by_metric ? (struct encoding){ .code = builtin->metric }
					 : encoding_for(builtin, type->design);
		if (type->lacks_l3)
			event->on[i].code = without_l3(builtin, event->on[i].code);
		exists |= event->on[i].code != 0;
	}
	event->cause = builtin->cause;
	event->perf_type = builtin->type;
	event->perf_config = builtin->config;
	event->precise = builtin->precise && !catalogue->counting ? 2 : 0;
	return exists;
}

static bool find(const struct event_catalogue *catalogue, const char *name, struct event *event)
{
	return named(name) && encode(catalogue, named(name), event);
}

static void list(const struct event_catalogue *catalogue, entry_list *entries)
{
	bool intel = processor_here()->types[0].design & ANY_INTEL;

	for_each_builtin(builtin)
	{
		g_autofree char *same = g_strconcat("The same as ", builtin->names[0], NULL);

		if (!encode(catalogue, builtin, &(struct event){ 0 }))
			continue;
		for (const char *const *name = builtin->names; *name; name++)
			if (intel || !strchr(*name, '.'))
				entry_list_add(entries, *name,
					       name == builtin->names ? builtin->summary : same);
	}
}

void builtin_find_cause(struct event *event)
{
	for_each_builtin(builtin)
	{
		if (event->on[0].code &&
		    event->on[0].code ==
			    encoding_for(builtin, processor_here()->types[0].design).code) {
			event->cause = builtin->cause;
			return;
		}
	}
}

const struct event_table builtin_events = { .origin = "built in", .find = find, .list = list };
