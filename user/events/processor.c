#include "events/processor.h"

#include <cpuid.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <string.h>

#include "system/file.h"

enum { HYBRID_FLAG = 1 << 15, CRESTMONT_ID = 0x20000002 };

static enum design amd_design(unsigned family, unsigned model)
{
	bool zen_3 = model < 0x10 || (model >= 0x20 && model < 0x60);

	if (family < 0x17)
		return family == 0x15 ? BULLDOZER : OTHER_AMD;
	if (family > 0x19)
		return ZEN_5;
	return family < 0x19 || zen_3 ? ZEN : ZEN_4;
}

static enum design intel_design(unsigned family, unsigned model, bool small)
{
	static const struct {
		enum design big, small;
		uint8_t models[10];
	} designs[] = {
		{ NEHALEM, 0, { 0x1a, 0x1e, 0x1f, 0x25, 0x2c, 0x2e, 0x2f } },
		{ SANDY_BRIDGE, 0, { 0x2a, 0x2d, 0x3a, 0x3e } },
		{ HASWELL, 0, { 0x3c, 0x3f, 0x45, 0x46, 0x3d, 0x47, 0x4f, 0x56 } },
		{ SKYLAKE, 0, { 0x4e, 0x55, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6 } },
		{ ICE_LAKE, 0, { 0x6a, 0x6c, 0x7d, 0x7e, 0x8c, 0x8d, 0xa7 } },
		{ GOLDEN_COVE, GRACEMONT, { 0x8f, 0xcf, 0x97, 0x9a, 0xb7, 0xba, 0xbf, 0xd7 } },
		{ GOLDEN_COVE, CRESTMONT, { 0xad, 0xae, 0xaa, 0xac, 0xb5 } },
		{ LION_COVE, SKYMONT, { 0xbd, 0xc5, 0xc6 } },
		{ LION_COVE, DARKMONT, { 0xcc, 0xd5, 0xe5 } },
		{ TREMONT, 0, { 0x86, 0x96, 0x9c } },
		{ GRACEMONT, 0, { 0xbe } },
		{ CRESTMONT, 0, { 0xaf, 0xb6 } },
		{ DARKMONT, 0, { 0xdd } },
	};

	for (size_t i = 0; family == 6 && model && i < G_N_ELEMENTS(designs); i++)
		if (memchr(designs[i].models, model, sizeof(designs[i].models)))
			return small ? designs[i].small ?: OTHER_INTEL : designs[i].big;
	return OTHER_INTEL;
}

/* CPUID answers for the core that runs it. Returns 0 if this process may not run there. */
static uint32_t core_id_of(uint32_t cpu)
{
	struct cpus before, there = { 0 };
	unsigned id = 0, ebx, ecx, edx;

	if (cpu >= MOST_CPUS || sched_getaffinity(0, sizeof(before), (cpu_set_t *)&before))
		return 0;
	cpus_add(&there, cpu);
	if (sched_setaffinity(0, sizeof(there), (cpu_set_t *)&there))
		return 0;
	__get_cpuid_count(0x1a, 0, &id, &ebx, &ecx, &edx);
	sched_setaffinity(0, sizeof(before), (cpu_set_t *)&before);
	return id;
}

static const struct core_type hybrid_types[] = {
	{ "P-core", "cpu_core", PERF_TYPE_RAW },
	{ "E-core", "cpu_atom", PERF_TYPE_RAW },
	{ "LP-core", "cpu_lowpower", PERF_TYPE_RAW },
};

static void ask_kernel_for_types(struct processor *processor)
{
	for (size_t i = 0; i < G_N_ELEMENTS(hybrid_types); i++) {
		struct core_type type = hybrid_types[i];
		g_autofree char *cpus = file_text(PMU_DIRECTORY "/%s/cpus", type.pmu);
		g_autofree char *number = file_text(PMU_DIRECTORY "/%s/type", type.pmu);

		if (!cpus || !number || !cpus_parse(&type.cpus, cpus, NULL))
			continue;
		type.perf_type = g_ascii_strtoull(number, NULL, 10);
		type.id = core_id_of(cpus_next(&type.cpus, 0));
		processor->types[processor->type_count++] = type;
	}
}

/* For a kernel that is older than the processor, and takes it for uniform. */
static void ask_cpus_for_types(struct processor *processor)
{
	struct core_type *types = processor->types;
	struct cpus online;

	memcpy(types, hybrid_types, sizeof(hybrid_types));
	cpus_online(&online);
	for_each_cpu(cpu, &online) {
		uint32_t id = core_id_of(cpu);
		unsigned at = id >> 24 == BIG_CORE ? 0 : !types[1].id || types[1].id == id ? 1 : 2;

		if (!id)
			continue;
		types[at].id = id;
		cpus_add(&types[at].cpus, cpu);
		processor->type_count = MAX(processor->type_count, at + 1);
	}
}

static bool has_cache(uint32_t cpu, unsigned index)
{
	g_autofree char *path =
		g_strdup_printf("/sys/devices/system/cpu/cpu%u/cache/index%u", cpu, index);

	return g_file_test(path, G_FILE_TEST_EXISTS);
}

/* The kernel lists L1 twice, for data and for code. */
static bool lacks_l3(const struct core_type *type)
{
	uint32_t cpu = type->name ? cpus_next(&type->cpus, 0) : 0;

	return type->design & (SMALL_CORES | OTHER_INTEL) && !has_cache(cpu, 3) &&
	       has_cache(cpu, 2);
}

static bool has_slots_counter(const struct processor *processor)
{
	enum { SLOTS_COUNTER = 3 };
	unsigned eax = 0, ebx, fixed_mask = 0, edx = 0;

	__get_cpuid_count(0xa, 0, &eax, &ebx, &fixed_mask, &edx);
	/* A hybrid processor lists only what all of its cores have. */
	return (edx & 0x1f) > SLOTS_COUNTER ||
	       ((eax & 0xff) >= 5 &&
		(fixed_mask >> SLOTS_COUNTER & 1 || processor->type_count > 1));
}

static enum design design_of(const struct processor *processor, const struct core_type *type)
{
	bool small = type->name && type->name != hybrid_types[0].name;
	bool low_power = type->id ? type->id == CRESTMONT_ID : type->name == hybrid_types[2].name;
	enum design design = intel_design(processor->family, processor->model, small);

	/* Arrow Lake's low-power cores are a generation behind its other small ones. */
	return design == SKYMONT && low_power ? CRESTMONT : design;
}

static void find_intel_types(struct processor *processor)
{
	unsigned eax, ebx, ecx, edx = 0;

	__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx);
	if (edx & HYBRID_FLAG)
		ask_kernel_for_types(processor);
	if (edx & HYBRID_FLAG && !processor->type_count)
		ask_cpus_for_types(processor);
	processor->type_count = MAX(processor->type_count, 1);
	for (unsigned i = 0; i < processor->type_count; i++) {
		struct core_type *type = &processor->types[i];

		type->design = design_of(processor, type);
		type->lacks_l3 = lacks_l3(type);
	}
	processor->has_slots_counter = has_slots_counter(processor);
}

/* The kernel goes by the model, so a hybrid one that has a single type of core keeps that name. */
static void find_lone_pmu(struct core_type *type)
{
	if (type->name || g_file_test(PMU_DIRECTORY "/cpu", G_FILE_TEST_EXISTS))
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(hybrid_types); i++) {
		g_autofree char *number = file_text(PMU_DIRECTORY "/%s/type", hybrid_types[i].pmu);

		if (number) {
			type->pmu = hybrid_types[i].pmu;
			type->perf_type = g_ascii_strtoull(number, NULL, 10);
			return;
		}
	}
}

static void identify(struct processor *processor)
{
	unsigned eax, ebx, ecx, edx;

	__cpuid(0, eax, ebx, ecx, edx);
	memcpy(processor->vendor, (unsigned[]){ ebx, edx, ecx }, sizeof(processor->vendor) - 1);
	__cpuid(1, eax, ebx, ecx, edx);
	processor->signature = eax;
	processor->is_virtual = ecx >> 31;
	processor->stepping = eax & 0xf;
	processor->family = (eax >> 8 & 0xf) + (eax >> 20 & 0xff);
	processor->model = (eax >> 4 & 0xf) | (eax >> 12 & 0xf0);
	processor->types[0] = (struct core_type){ .pmu = "cpu", .perf_type = PERF_TYPE_RAW };
	if (!strcmp(processor->vendor, "GenuineIntel")) {
		find_intel_types(processor);
	} else {
		processor->type_count = 1;
		processor->types[0].design = amd_design(processor->family, processor->model);
	}
	find_lone_pmu(processor->types);
}

static struct processor here;

const struct processor *processor_here(void)
{
	if (!here.type_count)
		identify(&here);
	return &here;
}

bool processor_matches(const char *pattern)
{
	const struct processor *processor = processor_here();
	g_autofree char *whole = g_strdup_printf("^(%s)(-[0-9A-F]+)?$", pattern);
	g_autofree char *id = g_strdup_printf("%s-%u-%X-%X", processor->vendor, processor->family,
					      processor->model, processor->stepping);

	return g_regex_match_simple(whole, id, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

bool processor_assume(const char *id, unsigned type_count)
{
	if (!g_regex_match_simple("^[a-z]{12}-\\d\\d?(-[[:xdigit:]]{1,2}){1,2}$", id,
				  G_REGEX_CASELESS | G_REGEX_RAW, 0))
		return false;

	g_auto(GStrv) parts = g_strsplit(id, "-", -1);

	here = (struct processor){ .family = g_ascii_strtoull(parts[1], NULL, 10),
				   .model = g_ascii_strtoull(parts[2], NULL, 16),
				   .stepping = g_ascii_strtoull(parts[3] ?: "", NULL, 16),
				   .type_count = type_count,
				   .types = { { .pmu = "cpu", .perf_type = PERF_TYPE_RAW } } };
	g_strlcpy(here.vendor, parts[0], sizeof(here.vendor));
	if (type_count > 1)
		memcpy(here.types, hybrid_types, type_count * sizeof(*hybrid_types));
	for (unsigned i = 0; i < type_count; i++)
		here.types[i].design = g_ascii_strcasecmp(here.vendor, "GenuineIntel")
					       ? amd_design(here.family, here.model)
					       : design_of(&here, &here.types[i]);
	return true;
}

unsigned processor_type_of(const struct processor *processor, uint32_t cpu)
{
	for (unsigned i = 1; i < processor->type_count; i++)
		if (cpus_has(&processor->types[i].cpus, cpu))
			return i;
	return 0;
}
