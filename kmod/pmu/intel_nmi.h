/* SPDX-License-Identifier: GPL-2.0 */
/* Serving Intel's overflow interrupt. */
#ifndef SEP_PMU_INTEL_NMI_H
#define SEP_PMU_INTEL_NMI_H

#include <linux/ptrace.h>

int sep_intel_handle_nmi(unsigned int type, struct pt_regs *regs);

#endif
