// SPDX-License-Identifier: MIT
/*
 * Tells sepctl where code is mapped. The program itself must do so, since it may be gone by the
 * time sepctl looks; and the kernel's list, unlike the dynamic linker's, is read without a lock.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "preload/heap/library.h"

static const struct mapping *find(const struct mapping *mappings, uint32_t count, uintptr_t address)
{
	uint32_t low = 0, high = count;

	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (address < mappings[middle].start)
			high = middle;
		else if (address >= mappings[middle].end)
			low = middle + 1;
		else
			return &mappings[middle];
	}
	return NULL;
}

static void send_line(const char *line, size_t length)
{
	unsigned parts = length / HEAP_TEXT_BYTES + 1;
	uint64_t ticket = channel_tickets(parts);

	for (unsigned part = 0; part < parts; part++) {
		struct heap_event event = { 0 };
		bool last = part + 1 == parts;

		memcpy(event.text, line + part * HEAP_TEXT_BYTES,
		       last ? length % HEAP_TEXT_BYTES : HEAP_TEXT_BYTES);
		channel_put(ticket + part, last ? HEAP_MAPPING : HEAP_TEXT, event);
	}
}

/* Keeps a line "START-END r-xp ..." if it is code. True if it was already known. */
static bool take_line(const char *line, size_t length, uint32_t old_count)
{
	struct mapping mapping = { 0 };
	char *rest;

	mapping.start = strtoull(line, &rest, 16);
	mapping.end = strtoull(rest + 1, &rest, 16);
	if (rest[3] != 'x' || process->mapping_count == MOST_MAPPINGS)
		return false;
	for (size_t i = 0; i < length; i++)
		mapping.identity = hash_step(mapping.identity, line[i]);
	process->mappings[process->mapping_count++] = mapping;

	const struct mapping *old = find(process->old_mappings, old_count, mapping.start);

	if (old && old->identity == mapping.identity)
		return true;
	send_line(line, length);
	return false;
}

/* True if a mapping that was known has gone or changed. */
static bool read_mappings(void)
{
	int fd = syscall(SYS_open, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
	uint32_t old_count = process->mapping_count, unchanged = 0;
	char *text = process->maps_text;
	size_t held = 0;
	ssize_t got;

	if (fd < 0)
		return true;
	memcpy(process->old_mappings, process->mappings, old_count * sizeof(struct mapping));
	process->mapping_count = 0;
	while ((got = syscall(SYS_read, fd, text + held, sizeof(process->maps_text) - held)) > 0) {
		char *line = text, *end = text + held + got;

		for (char *next; (next = memchr(line, '\n', end - line)); line = next + 1)
			unchanged += take_line(line, next - line, old_count);
		held = end - line;
		memmove(text, line, held);
	}
	syscall(SYS_close, fd);
	/* sepctl opens new files at once, before they can be deleted or replaced. */
	if (unchanged < process->mapping_count)
		heap_ring_doorbell(header);
	return unchanged < old_count;
}

bool mappings_cover(uintptr_t address)
{
	KEEP_ERRNO;

	lock(&process->mappings_lock);

	bool covered = find(process->mappings, process->mapping_count, address);

	if (!covered) {
		read_mappings();
		covered = find(process->mappings, process->mapping_count, address);
	}
	unlock(&process->mappings_lock);
	return covered;
}

bool mappings_refresh(void)
{
	KEEP_ERRNO;

	lock(&process->mappings_lock);

	bool changed = read_mappings();

	unlock(&process->mappings_lock);
	return changed;
}
