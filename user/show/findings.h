/* What `sepctl doctor` found. */
#pragma once

#include "machine/finding.h"
#include "show/text/format.h"

void findings_print(FILE *out, const finding_list *findings, enum format format);
