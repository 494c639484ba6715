/* What `sepctl doctor` found. */
#pragma once

#include "collect/finding.h"
#include "show/format.h"

void findings_print(FILE *out, const finding_list *findings, enum format format);
