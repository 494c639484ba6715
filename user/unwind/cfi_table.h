/* Unwinding rules from an .eh_frame that is in no file. */
#pragma once

#include <stddef.h>

#include "unwind/cfi_rule.h"

/* The rule at `address`, from a table that was written to lie at `table_address`. */
struct cfi_rule cfi_rule_from_table(const void *table, size_t size, uint64_t table_address,
				    uint64_t address);
