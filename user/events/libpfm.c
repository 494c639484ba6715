/* libpfm4's spellings, and the names of processors that are older than the shipped tables. */
#include <dlfcn.h>
#include <perfmon/pfmlib.h>
#include <string.h>

#include "base/text.h"
#include "events/catalogue.h"
#include "events/fields.h"

/*
 * Loaded only for a name that no other table has. Linked, its tables would be relocated at every
 * start: 4.1 ms for a small report, and not 3.0.
 */
#define LIBRARY "libpfm.so.4"
#define CALL(name) ((__typeof__(name) *)dlsym(library, #name))

static void *library;
static pfm_pmu_info_t models[MOST_CORE_TYPES]; /* with no name where it knows none */

static bool fits(const pfm_pmu_info_t *model, const struct core_type *type)
{
	bool small = g_regex_match_simple("_(grt|cmt|skt)$", model->name, 0, 0);

	return !type->name || small == !!(type->design & SMALL_CORES);
}

static void load(void)
{
	static bool tried;
	const struct processor *processor = processor_here();

	if (tried)
		return;
	tried = true;
	library = dlopen(LIBRARY, RTLD_LAZY);
	if (!library || CALL(pfm_initialize)() != PFM_SUCCESS)
		return;
	/* A newer library than its header knows more models. */
	for (int number = 0; number < 4 * PFM_PMU_MAX; number++) {
		pfm_pmu_info_t model = { .size = sizeof(model) };

		if (CALL(pfm_get_pmu_info)(number, &model) != PFM_SUCCESS || !model.is_present ||
		    model.type != PFM_PMU_TYPE_CORE || model.pmu == PFM_PMU_INTEL_X86_ARCH)
			continue;
		for (unsigned i = 0; i < processor->type_count; i++)
			if (!models[i].name && fits(&model, &processor->types[i]))
				models[i] = model;
	}
}

bool libpfm_knows_processor(void)
{
	load();
	return models[0].name;
}

/* Version 4.13's mistakes, in names that the vendor's list lacks. */
static void correct(const char *full_name, struct encoding *encoding)
{
	g_autofree char *name = g_ascii_strdown(full_name, -1);

	/* These have event 0, which would count cycles or all slots instead. */
	if (!(encoding->code & 0xff) && text_matches("*::topdown?*_slots", name))
		encoding->code |= 0xa4;
	if (text_matches("ic?::mem_load_misc_retired*", name))
		encoding->code = 0x04d4;
}

static bool ask(const char *model, const char *name, struct encoding *encoding)
{
	g_autofree char *full =
		strstr(name, "::") ? g_strdup(name) : g_strjoin("::", model, name, NULL);
	uint64_t codes[4] = { 0 };
	pfm_pmu_encode_arg_t answer = { codes, .size = sizeof(answer),
					.count = G_N_ELEMENTS(codes) };

	if (!g_str_has_prefix(full, model) ||
	    CALL(pfm_get_os_event_encoding)(full, PFM_PLM0 | PFM_PLM3, PFM_OS_NONE, &answer))
		return false;
	*encoding = (struct encoding){ .code = codes[0] & ~SELECT_CONTROL_BITS, .extra = codes[1] };
	correct(full, encoding);
	return true;
}

/* Intel writes OCR.DEMAND_RFO.L3_MISS for OCR.DEMAND_RFO_L3_MISS, and puts thresholds in names. */
static char *respell(const char *name)
{
	const char *threshold = strstr(name, "load_latency_gt_");
	char *spelling = g_strdup(name), *dot = strchr(spelling, '.');

	if (threshold) {
		g_free(spelling);
		return g_strdup_printf("%.*sload_latency:ldlat=%s", (int)(threshold - name), name,
				       threshold + strlen("load_latency_gt_"));
	}
	if (dot)
		g_strdelimit(dot + 1, ".", '_');
	return spelling;
}

static bool find(const struct event_catalogue *catalogue, const char *name, struct event *event)
{
	g_autofree char *respelt = respell(name);
	bool found = false;

	load();
	for (unsigned i = 0; i < MOST_CORE_TYPES; i++)
		found |= models[i].name && (ask(models[i].name, name, &event->on[i]) ||
					    ask(models[i].name, respelt, &event->on[i]));

	const char *model_end = strstr(name, "::");

	/* With its model in front, a name is still the vendor's, where the vendor has it. */
	if (found && model_end)
		shipped_events.find(catalogue, model_end + strlen("::"), event);
	return found;
}

static void list_unit_masks(const char *model, int number, entry_list *entries)
{
	pfm_event_info_t info = { .size = sizeof(info) };
	struct encoding encoding;

	if (CALL(pfm_get_event_info)(number, PFM_OS_NONE, &info))
		return;
	if (ask(model, info.name, &encoding))
		entry_list_add(entries, info.name, info.desc);
	for (int i = 0; i < info.nattrs; i++) {
		pfm_event_attr_info_t mask = { .size = sizeof(mask) };

		if (CALL(pfm_get_event_attr_info)(number, i, PFM_OS_NONE, &mask) ||
		    mask.type != PFM_ATTR_UMASK)
			continue;

		g_autofree char *name = g_strjoin(".", info.name, mask.name, NULL);

		if (ask(model, name, &encoding))
			entry_list_add(entries, name, mask.desc);
	}
}

static void list(const struct event_catalogue *catalogue, entry_list *entries)
{
	load();
	for (const pfm_pmu_info_t *model = models; model < models + MOST_CORE_TYPES; model++)
		for (int number = model->name ? model->first_event : -1; number >= 0;
		     number = CALL(pfm_get_event_next)(number))
			list_unit_masks(model->name, number, entries);
}

const struct event_table libpfm_events = {
	.origin = "libpfm4", .local = true, .find = find, .list = list
};
