/* seplab/models.py gives each of these the family and model number that goes with it. */
#include <glib.h>
#include <string.h>

#include "model.h"

const struct model *model;
struct settings settings;

/* clang-format off */
static const struct core no_counters;
static const struct core plain = { .general = 0xf, .fixed = 0x7, .data_source = { 1, 3, 4, 7, 10 } };
static const struct core skylake = {
	.general = 0xf, .fixed = 0x7, .frontend_register = true, .data_source = { 1, 3, 4, 7, 10 },
};
static const struct core sunny_cove = {
	.general = 0xff, .fixed = 0xf, .topdown_levels = 1, .frontend_register = true,
	.data_source = { 1, 3, 4, 7, 10 },
};
static const struct core golden_cove = {
	.general = 0xff, .fixed = 0xf, .hybrid_id = 0x40000001, .topdown_levels = 2,
	.frontend_register = true, .data_source = { 1, 3, 4, 7, 10 },
};
static const struct core gracemont = {
	.general = 0x3f, .fixed = 0x7, .hybrid_id = 0x20000001, .data_source = { 1, 3, 5, 6, 10 },
};
static const struct core lion_cove = {
	.general = 0x3ff, .fixed = 0xf, .hybrid_id = 0x40000003, .topdown_levels = 2,
	.frontend_register = true, .data_source = { 1, 5, 8, 13, 17 },
};
static const struct core skymont = {
	.general = 0xff, .fixed = 0x77, .hybrid_id = 0x20000003, .data_source = { 1, 3, 5, 8, 10 },
};
static const struct core zen_legacy = { .general = 0xf };
static const struct core zen2 = { .general = 0x3f, .data_source = { 0, 0, 2, 2, 3 } };
static const struct core zen4 = { .general = 0x3f, .data_source = { 0, 0, 1, 1, 3 } };

static const struct model models[] = {
	{ "none", VENDOR_NONE, 0, { &no_counters } },
	{ "intel-v2", VENDOR_INTEL, 2, { &plain }, .hypervisor = true },
	{ "intel-unknown", VENDOR_INTEL, 3, { &plain } },
	{ "intel-v3", VENDOR_INTEL, 3, { &plain }, .offcore_registers = true,
	  .pebs_format = 2, .lbr = LBR_LEGACY, .lbr_format = 4, .lbr_depth = 16 },
	{ "intel-bdw", VENDOR_INTEL, 3, { &plain }, .offcore_registers = true, .round_periods = true,
	  .meltdown_immune = true,
	  .pebs_format = 2, .lbr = LBR_LEGACY, .lbr_format = 4, .lbr_depth = 16 },
	{ "intel-v4", VENDOR_INTEL, 4, { &skylake }, .meltdown_immune = true,
	  .offcore_registers = true,
	  .pebs_format = 3, .lbr = LBR_LEGACY, .lbr_format = 5, .lbr_depth = 32 },
	{ "intel-v5", VENDOR_INTEL, 5, { &sunny_cove }, .meltdown_immune = true,
	  .offcore_registers = true, .low_counters_only = true,
	  .pebs_format = 4, .lbr = LBR_LEGACY, .lbr_format = 5, .lbr_depth = 32 },
	{ "intel-spr", VENDOR_INTEL, 5, { &golden_cove }, .meltdown_immune = true,
	  .offcore_registers = true, .low_counters_only = true,
	  .pebs_format = 4, .split_latency = true, .lbr = LBR_ARCH, .lbr_depth = 32 },
	{ "intel-adl", VENDOR_INTEL, 5, { &golden_cove, &gracemont }, .meltdown_immune = true,
	  .offcore_registers = true,
	  .pebs_format = 4, .split_latency = true, .lbr = LBR_ARCH, .lbr_depth = 32 },
	{ "intel-atom", VENDOR_INTEL, 5, { &gracemont }, .meltdown_immune = true,
	  .offcore_registers = true,
	  .pebs_format = 4, .split_latency = true, .lbr = LBR_ARCH, .lbr_depth = 32 },
	{ "intel-hybrid", VENDOR_INTEL, 6, { &lion_cove, &skymont }, .meltdown_immune = true,
	  .offcore_registers = true,
	  .pebs_format = 5, .split_latency = true, .lbr = LBR_ARCH, .lbr_depth = 32 },
	{ "amd-4", VENDOR_AMD, 0, { &zen_legacy } },
	{ "amd-6", VENDOR_AMD, 1, { &zen2 }, .ibs = true },
	{ "amd-v2", VENDOR_AMD, 2, { &zen4 }, .ibs = true, .lbr = LBR_AMD, .lbr_depth = 16 },
};
/* clang-format on */

const struct model *model_find(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(models); i++)
		if (!strcmp(models[i].name, name))
			return &models[i];
	return NULL;
}
