/*
 * Every processor that the lab can be. seplab/models.py reads the first five members of each row.
 *
 * CPUID values are those of the named dumps in github.com/InstLatx64/InstLatx64, at 087af2c.
 * PEBS and LBR formats, which no dump has, are from the boot lines of real machines and from Linux.
 */
#include <glib.h>
#include <string.h>

#include "model.h"

const struct model *model;
struct settings settings;

/* clang-format off */
#define DATA_SOURCES(...) .data_source = { __VA_ARGS__ }
#define BIG(id, levels) \
	.hybrid_id = (id), .topdown_levels = (levels), .frontend_register = true, DATA_SOURCES(1, 3, 4, 7, 10)
#define LION(id) 0x3ff, 0xf, (id), .topdown_levels = 2, .frontend_register = true, \
	DATA_SOURCES(1, 5, 8, 13, 17)

/* General counters, fixed counters, and leaf 0x1A. */
static const struct core no_counters;
static const struct core haswell = { 0xf, 0x7, DATA_SOURCES(1, 3, 4, 7, 10) };
static const struct core skylake = { 0xf, 0x7, BIG(0, 0) };
static const struct core sunny_cove = { 0xff, 0xf, BIG(0, 1) };
static const struct core lone_golden_cove = { 0xff, 0xf, BIG(0, 2) };
static const struct core golden_cove = { 0xff, 0xf, BIG(0x40000001, 2) };
static const struct core redwood_cove = { 0xff, 0xf, BIG(0x40000002, 2),
	.leaf_23 = { { 0xb }, { 0xff, 0xf }, { 0 }, { 0xdff } } };
static const struct core lion_cove = { LION(0x40000003),
	.leaf_23 = { { 0xb, 3 }, { 0x3ff, 0xf }, { 0 }, { 0x1dff } } };
static const struct core cougar_cove = { LION(0x40000004),
	.leaf_23 = { { 0x3b, 3 }, { 0x3ff, 0xf }, { 0 }, { 0x1dff }, { 0, 0x60060378 },
		     { 0x3ff, 3, 0xf, 1 } } };
static const struct core goldmont = { 0xf, 0x7 };
static const struct core gracemont = { 0x3f, 0x7, 0x20000001, DATA_SOURCES(1, 3, 5, 6, 10) };
static const struct core crestmont = { 0xff, 0x7, 0x20000002, DATA_SOURCES(1, 3, 5, 8, 10),
	.leaf_23 = { { 0xb, 0, 6 }, { 0xff, 0x7 }, { 0 }, { 0x7f } } };
static const struct core skymont = { 0xff, 0x77, 0x20000003, DATA_SOURCES(1, 3, 5, 8, 10),
	.leaf_23 = { { 0xf, 3, 8 }, { 0xff, 0x77 }, { 0xfc, 3, 0xfc, 3 }, { 0x1f7f } } };
static const struct core darkmont = { 0xff, 0x77, 0x20000004, DATA_SOURCES(1, 3, 5, 8, 10),
	.leaf_23 = { { 0x3f, 3, 8 }, { 0xff, 0x77 }, { 0xfc, 3, 0xfc, 3 }, { 0x1f7f },
		     { 0, 0x60060338 }, { 0xff, 3, 0x77, 1 } } };
static const struct core zen_legacy = { 0xf };
static const struct core zen2 = { 0x3f, DATA_SOURCES(0, 0, 2, 2, 3) };
static const struct core zen4 = { 0x3f, DATA_SOURCES(0, 0, 1, 1, 3) };

/* Leaf 0xA. */
#define INTEL(eax, ...) VENDOR_INTEL, (eax) & 0xff, { eax, __VA_ARGS__ }
#define V3 INTEL(0x07300403, 0, 0, 0x603)
#define V4 INTEL(0x07300404, 0, 0, 0x603)
#define V5 INTEL(0x08300805, 0, 0xf, 0x8604)
#define V5_6_3 INTEL(0x07300605, 0, 0x7, 0x8603)
#define V5_8_3 INTEL(0x07300805, 0, 0x7, 0x8603)
#define V6 INTEL(0x0d300806, 0x280, 0x7, 0x8603)
/* Leaves 0x8000001B and 0x80000022. */
#define AMD(version, ibs_leaf, ...) VENDOR_AMD, version, { __VA_ARGS__ }, .ibs = (ibs_leaf)

#define LEGACY(pebs, format, depth) .offcore_registers = true, .pebs_format = (pebs), \
	.lbr = LBR_LEGACY, .lbr_format = (format), .lbr_depth = (depth)
#define MODERN(pebs) .offcore_registers = true, .meltdown_immune = true, .pebs_format = (pebs), \
	.split_latency = true, .lbr = LBR_ARCH, .lbr_depth = 32
#define HASWELL { &haswell }, LEGACY(2, 4, 16)
#define BROADWELL { &haswell }, LEGACY(2, 4, 16), .round_periods = true
#define SKYLAKE { &skylake }, LEGACY(3, 5, 32)
#define ICE_LAKE { &sunny_cove }, LEGACY(4, 5, 32), .meltdown_immune = true, .low_counters_only = true
#define ZEN4(...) AMD(2, __VA_ARGS__), .cores = { &zen4 }, .lbr = LBR_AMD, .lbr_depth = 16

static const struct model models[] = {
	{ "intel-hsw", "Haswell", "00306C3_Haswell", 0xd, "6.1", V3, HASWELL },
	{ "intel-v3", "Haswell-EP", "00306F2_HaswellEP_00", 0xf, "6.1", V3, HASWELL },
	{ "intel-bdw-client", "Broadwell", "00306D4_Broadwell2", 0x14, "6.1", V3, BROADWELL },
	{ "intel-bdw", "Broadwell-EP", "00406F1_BroadwellE_01", 0x14, "6.1", V3, BROADWELL },
	{ "intel-skl", "Skylake", "00506E3_Skylake_02", 0x16, "6.1", V4, SKYLAKE },
	{ "intel-skx", "Skylake-SP", "0050654_SkylakeXeon_20", 0x16, "6.1", V4, SKYLAKE },
	{ "intel-kbl", "Kaby Lake", "00906E9_KabyLake_01", 0x16, "6.1", V4, SKYLAKE },
	{ "intel-cfl", "Coffee Lake", "00906ED_CoffeeLake", 0x16, "6.1", V4, SKYLAKE,
	  .meltdown_immune = true },
	{ "intel-cml", "Comet Lake", "00A0654_CometLake", 0x16, "6.1", V4, SKYLAKE,
	  .meltdown_immune = true },
	{ "intel-v4", "Cascade Lake", "0050657_CascadeLakeSP", 0x16, "6.1", V4, SKYLAKE,
	  .meltdown_immune = true },
	{ "intel-icl", "Ice Lake", "00706E5_IceLakeY", 0x1b, "6.1", V5, ICE_LAKE },
	{ "intel-v5", "Ice Lake-SP", "00606A6_ICX_04", 0x1b, "6.1", V5, ICE_LAKE },
	{ "intel-tgl", "Tiger Lake", "00806C1_TigerLake_01", 0x1b, "6.1", V5, ICE_LAKE },
	{ "intel-rkl", "Rocket Lake", "00A0671_RocketLake_01", 0x1b, "6.1", V5, ICE_LAKE },
	{ "intel-spr", "Sapphire Rapids", "00806F8_SapphireRapids_05", 0x20, "6.1", V5,
	  { &lone_golden_cove }, MODERN(4), .low_counters_only = true },
	{ "intel-emr", "Emerald Rapids", "00C06F2_EmeraldRapids_01", 0x20, "6.12", V5,
	  { &lone_golden_cove }, MODERN(4), .low_counters_only = true },
	{ "intel-gnr", "Granite Rapids", "00A06D1_GraniteRapids_03", 0x24, "6.12", V5,
	  { &redwood_cove }, MODERN(5), .low_counters_only = true },
	{ "intel-adl", "Alder Lake", "0090672_AlderLake_03", 0x20, "6.1", V5_6_3,
	  { &golden_cove, &gracemont }, MODERN(4), .hides_metrics = true },
	{ "intel-rpl", "Raptor Lake", "00B0671_RaptorLake_02", 0x20, "6.1", V5_6_3,
	  { &golden_cove, &gracemont }, MODERN(4), .hides_metrics = true },
	{ "intel-rpl-big", "Raptor Lake, P-cores alone", "00B0671_RaptorLake_14", 0x20, "6.1", V5,
	  { &lone_golden_cove }, MODERN(4), .hides_metrics = true },
	{ "intel-mtl", "Meteor Lake", "00A06A4_MeteorLake_07", 0x23, "6.12", V5_8_3,
	  { &redwood_cove, &crestmont }, MODERN(4), .hides_metrics = true },
	{ "intel-hybrid", "Lunar Lake", "00B06D1_LunarLake_04", 0x23, "6.12", V6,
	  { &lion_cove, &skymont }, MODERN(6) },
	{ "intel-arl", "Arrow Lake", "00C0662_ArrowLake_07", 0x23, "6.12", V6,
	  { &lion_cove, &skymont }, MODERN(6) },
	{ "intel-arl-h", "Arrow Lake H", "00C0652_ArrowLakeH_04", 0x23, "7.x", V5_8_3,
	  { &lion_cove, &skymont, &crestmont }, MODERN(5) },
	{ "intel-ptl", "Panther Lake", "00C06C3_PantherLakeL_01", 0x28, "7.x", V6,
	  { &cougar_cove, &darkmont }, MODERN(PEBS_ARCHITECTURAL) },
	{ "intel-glm", "Goldmont", "00506F1_Denverton", 0x15, "6.1", V4,
	  { &goldmont }, LEGACY(3, 6, 32), .meltdown_immune = true, .one_pebs_counter = true },
	{ "intel-atom", "Alder Lake-N", "00B06E0_AlderLakeN_02", 0x20, "6.1", V5_6_3,
	  { &gracemont }, MODERN(4) },
	{ "amd-6", "Zen 2", "0830F10_K17_Rome", 0x80000020, "6.1", AMD(1, 0x3ff, 0),
	  .cores = { &zen2 } },
	{ "amd-zen3", "Zen 3", "0A00F11_K19_Milan_02", 0x80000023, "6.1", AMD(1, 0x3ff, 0),
	  .cores = { &zen2 } },
	{ "amd-v2", "Zen 4", "0A10F11_K19_Genoa_02", 0x80000028, "6.1", ZEN4(0xbff, 7, 0x44106, 8) },
	{ "amd-zen4c", "Zen 4c", "0AA0F02_K19_Bergamo_04", 0x80000028, "6.12",
	  ZEN4(0xbff, 3, 0x204106, 0xfff) },
	{ "amd-zen5", "Zen 5", "0B00F21_K20_Turin_01", 0x80000028, "6.12",
	  ZEN4(0x81bff, 7, 0x304106, 0xfff) },

	/* These have no dump, so only a signature. Sierra Forest has Meteor Lake's small core. */
	{ "intel-srf", "Sierra Forest", "00A06F3", 0x23, "6.12", V5_8_3, { &crestmont }, MODERN(5) },
	{ "intel-v2", "Skylake as KVM shows it", "0050657", 0x16, "6.1",
	  INTEL(0x07300402, 0, 0, 0x603), { &haswell }, .hypervisor = true },
	{ "intel-unknown", "A model that nobody knows", "00F06A7", 0x23, "6.1", V3, { &haswell } },
	{ "amd-4", "Zen 2 with only the legacy counters", "0830F17", 0x80000020, "6.1", AMD(0, 0, 0),
	  .cores = { &zen_legacy } },
	{ "none", "A virtual machine without a PMU", "0830F17", 0x80000020, "6.1", VENDOR_NONE,
	  .cores = { &no_counters } },
};
/* clang-format on */

const struct model *model_find(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(models); i++)
		if (!strcmp(models[i].name, name))
			return &models[i];
	return NULL;
}

const struct core *model_core(int cpu)
{
	return model->cores[cpu % (1 + !!model->cores[1] + !!model->cores[2])];
}
