/* What to ask the module for, to carry out a plan. */
#pragma once

#include "collect/driver/driver.h"
#include "collect/plan.h"

bool driver_config_for(const struct driver *driver, const struct plan *plan,
		       struct sep_config *config, GError **error);
