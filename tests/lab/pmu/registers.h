/* All that the guest can see of a PMU. It holds no pointers, so a snapshot can copy it. */
#pragma once
#include <stdint.h>

/* A counter's number is its bit in the global registers; IBS has a number for the log's sake. */
enum { MAX_GENERAL = 10, FIXED = 32, MAX_FIXED = 7, IBS_SOURCE = FIXED + MAX_FIXED, SOURCES };
enum { MAX_LBR = 32, METRICS = 8, EXTENDED_LVTS = 4 };

struct lbr_entry {
	uint64_t from, to, info;
};

struct registers {
	uint64_t count[SOURCES], select[MAX_GENERAL];
	uint64_t fixed_ctrl, global_ctrl, status, debugctl;
	uint64_t offcore[2], latency_threshold, frontend;
	uint64_t metric_slots[METRICS];
	uint64_t ds_area, pebs_enable, pebs_config;
	uint64_t pebs_base, pebs_index, pebs_setting[SOURCES];
	uint64_t ibs_ctl, ibs_ip, ibs_data[3], ibs_linear, ibs_physical, ibs_target, ibs_fetch[3];
	uint64_t lbr_ctl, lbr_select, lbr_top, lbr_depth;
	struct lbr_entry lbr[MAX_LBR];
	uint64_t trace[4]; /* Intel PT's */
	uint64_t lvtpc, extended_lvt[EXTENDED_LVTS];
};
