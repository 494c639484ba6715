/* Whether this machine can be profiled, and how well. No setting is changed. */
#pragma once

#include "base/error.h"
#include "machine/finding.h"

/* Rights, the PMU and who holds it, the driver, DKMS and Secure Boot. */
void checkup_sampling(finding_list *findings);
/* Load, SMT and the settings in machine/noise.h. Watches the machine for a quarter of a second. */
void checkup_noise(finding_list *findings);
