// SPDX-License-Identifier: MIT
#include "preload/jvm/dump.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"

static int file = -1;

bool dump_open(const char *directory)
{
	struct jitdump_header header = { JITDUMP_MAGIC, JITDUMP_VERSION, sizeof(header),
					 EM_X86_64,	.pid = getpid(), .time = clock_now() };
	char path[PATH_MAX];

	/* Containers repeat pids, so the name has a random part too. */
	snprintf(path, sizeof(path), "%s/jit-%d-XXXXXX.dump", directory, getpid());
	file = mkostemps(path, strlen(".dump"), O_CLOEXEC);

	/* An executable mapping is how a profiler learns of the file. */
	return file >= 0 && write(file, &header, sizeof(header)) == sizeof(header) &&
	       mmap(NULL, sizeof(header), PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) !=
		       MAP_FAILED;
}

void dump_add(struct dump_record *record, const void *bytes, size_t size)
{
	if (!record->bytes || record->size + size > record->capacity) {
		size_t capacity = 2 * (record->size + size) + 256;
		char *grown = realloc(record->bytes, capacity);

		if (!grown) {
			record->failed = true;
			return;
		}
		record->bytes = grown;
		record->capacity = capacity;
	}
	memcpy(record->bytes + record->size, bytes, size);
	record->size += size;
}

struct dump_record dump_begin(enum jitdump_type type)
{
	struct jitdump_record head = { type, 0, clock_now() };
	struct dump_record record = { 0 };

	dump_add(&record, &head, sizeof(head));
	return record;
}

void dump_add_number(struct dump_record *record, uint32_t number)
{
	dump_add(record, &number, sizeof(number));
}

void dump_add_text(struct dump_record *record, const char *text)
{
	dump_add(record, text, strlen(text) + 1);
}

bool dump_end(struct dump_record *record)
{
	bool written = file >= 0 && !record->failed;

	if (written) {
		((struct jitdump_record *)record->bytes)->size = record->size;
		written = write(file, record->bytes, record->size) == (ssize_t)record->size;
	}
	/* Records depend on those before them, so none may follow a lost one. */
	if (!written && file >= 0) {
		close(file);
		file = -1;
	}
	free(record->bytes);
	return written;
}

void dump_code(const char *name, const void *code, size_t size)
{
	static uint64_t count;
	struct jitdump_load load = { getpid(),	      gettid(), (uintptr_t)code,
				     (uintptr_t)code, size,	count++ };
	struct dump_record record = dump_begin(JITDUMP_LOAD);

	dump_add(&record, &load, sizeof(load));
	dump_add_text(&record, name);
	dump_add(&record, code, size);
	dump_end(&record);
}
