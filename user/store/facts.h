/* Shim: use recording->info (store/run_info.h), store/writer.h and base/json.h. */
#pragma once

#include "store/writer.h"

void fact_set_text(struct recording *recording, const char *key, const char *text);
void fact_set_number(struct recording *recording, const char *key, uint64_t number);
void fact_add(struct recording *recording, const char *key, uint64_t more);
const char *fact_text(const struct recording *recording, const char *key);
uint64_t fact_number(const struct recording *recording, const char *key);
json_t *fact_list(struct recording *recording, const char *key);
bool note_exists(const struct recording *recording, const char *topic);
#define notes_remove notes_withdraw
