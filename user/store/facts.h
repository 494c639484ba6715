/*
 * A recording's facts are one JSON object, so any stage can add its own. These keys are shared:
 *   source        "driver", "perf", "timer", "heap"
 *   host, kernel, cpu, boot_id, command, date
 *   wall_clock    `date` in nanoseconds since 1970
 *   origin        the collector's clock when the recording began
 *   duration      nanoseconds from beginning to end; `paused` is the part without sampling
 *   frequency     the samples a second that were asked for
 *   stacks        how stacks were collected, if they were
 *   cpus          [{cpu, taken, kept, lost}]; lost, throttled, cut_stacks: totals
 *   lost_remedy   what prevents those losses, if a larger --buffer-size does not
 *   cpu_time      the kernel's account of what was sampled; `sampled_time` is the timer's
 *   notes         [{topic, text}], which every report prints
 */
#pragma once

#include "store/recording.h"

void fact_set_text(struct recording *recording, const char *key, const char *text);
void fact_set_number(struct recording *recording, const char *key, uint64_t number);
void fact_add(struct recording *recording, const char *key, uint64_t more);

/* "" and 0 where the fact is absent. */
const char *fact_text(const struct recording *recording, const char *key);
uint64_t fact_number(const struct recording *recording, const char *key);
/* An array, which is added if it is absent. */
json_t *fact_list(struct recording *recording, const char *key);

/* Something that the reader must know, with its reason and remedy. A repeated note is kept once. */
void note_add(struct recording *recording, const char *topic, const char *format, ...)
	G_GNUC_PRINTF(3, 4);
bool note_exists(const struct recording *recording, const char *topic);
void notes_remove(struct recording *recording, const char *topic);

/* A JSON string from bytes that may not be UTF-8. */
json_t *json_text(const char *bytes);
/* An object's string, or "". */
const char *json_member_text(const json_t *object, const char *key);
/* Appends a reference to `item`, unless the array has its equal. */
void json_array_add_once(json_t *array, json_t *item);
