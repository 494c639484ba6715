// SPDX-License-Identifier: MIT
/* Writes the process's jitdump. The caller lets one thread in at a time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "formats/jitdump.h"

bool dump_open(const char *directory);

/* A record is put together in memory. Records may nest: the inner one is written first. */
struct dump_record {
	char *bytes;
	size_t size, capacity;
	bool failed;
};

struct dump_record dump_begin(enum jitdump_type type);
void dump_add(struct dump_record *record, const void *bytes, size_t size);
void dump_add_number(struct dump_record *record, uint32_t number);
void dump_add_text(struct dump_record *record, const char *text);
/* Writes the record at once, so that it survives however the JVM ends, and frees it. */
bool dump_end(struct dump_record *record);

void dump_code(const char *name, const void *code, size_t size);
