/* Pieces of output that several commands share. */
#pragma once

#include <stdio.h>

#include "base/text.h"
#include "profile/hits.h"

enum format { FORMAT_TEXT, FORMAT_CSV, FORMAT_JSON };

/* NULL means text. */
bool format_parse(const char *name, enum format *format, GError **error);

/* A CSV cell that a spreadsheet shows as text and never runs as a formula. */
void format_csv_cell(GString *out, const char *text);
/* JSON is written in ASCII, so that no character in a name can steer a terminal. */
void format_json(GString *out, const json_t *value);
/* A JSON string, or null for NULL. */
void format_json_string(GString *out, const char *text);

/* By enum event_unit, as JSON spells them. */
extern const char *const unit_names[];

/* A weight in its unit: "1.25 s", "3.4 MiB", "12.0 G". */
struct short_text format_weight(double weight, enum event_unit unit);
