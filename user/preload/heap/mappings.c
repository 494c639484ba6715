// SPDX-License-Identifier: MIT
/*
 * Sees to it that sepctl knows where code is mapped before it is sent an address there. A process
 * that connects sends its own list, since it may be gone by the time sepctl looks. Later it may
 * be in a sandbox, so it asks sepctl to look, and waits.
 */
#include <fcntl.h>
#include <string.h>

#include "preload/heap/library.h"

/* Tells a library from another that is loaded in its place. */
static uint64_t identity_of(struct loaded_file file)
{
	uint64_t identity = (uintptr_t)file.frame_index;

	for (const char *letter = file.name; letter && *letter; letter++)
		identity = hash_step(identity, *letter);
	return identity;
}

static void remember(struct heap_range range, uint64_t identity)
{
	uint32_t row = process->mapping_count % MOST_MAPPINGS;

	process->mappings[row] = (struct code_mapping){ .range = range, .identity = identity };
	__atomic_store_n(&process->mapping_count, row + 1, __ATOMIC_RELEASE);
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

/* Keeps a line "START-END r-xp ..." if it is code. */
static void take_line(const char *line, size_t length)
{
	const char *rest = line;
	struct heap_range range = { .start = text_number(&rest, 16) };

	rest++;
	range.end = text_number(&rest, 16);
	if (rest[3] == 'x') {
		remember(range, identity_of(loaded_file_at(range.start)));
		send_line(line, length);
	}
}

void mappings_send_all(void)
{
	int fd = KERNEL(open, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
	char *text = process->maps_text;
	size_t held = 0;

	if (fd < 0)
		return;
	for (long got;
	     (got = KERNEL(read, fd, text + held, sizeof(process->maps_text) - 1 - held)) > 0;) {
		char *line = text, *end = text + held + got;

		*end = '\0';
		for (size_t length; line[length = text_span(line, '\n')]; line += length + 1)
			take_line(line, length);
		held = end - line;
		memcpy(text, line, held); /* this library's copies upwards */
	}
	KERNEL(close, fd);
}

static bool is_known(uintptr_t address)
{
	for (uint32_t i = 0; i < process->mapping_count; i++)
		if (address >= process->mappings[i].range.start &&
		    address < process->mappings[i].range.end)
			return true;
	return false;
}

bool mappings_cover(uintptr_t address, struct loaded_file file)
{
	const struct heap_answer *answer = &process->ring->answer;

	lock(&process->mappings_lock);

	bool covered = is_known(address);

	if (!covered && channel_ask(HEAP_ASK_MAPPING, address) && (answer->is_code || file.name)) {
		/* If sepctl may not look, it is at least not asked about this page again. */
		struct heap_range page = { .start = address & -PAGE,
					   .end = (address & -PAGE) + PAGE };

		covered = answer->is_code;
		if (covered || !answer->mapping.end)
			remember(covered ? answer->mapping : page, identity_of(file));
	}
	unlock(&process->mappings_lock);
	return covered;
}

uintptr_t mappings_start_of(uintptr_t address)
{
	lock(&process->mappings_lock);

	uintptr_t start =
		channel_ask(HEAP_ASK_MAPPING, address) ? process->ring->answer.mapping.start : 0;

	unlock(&process->mappings_lock);
	return start;
}

/* Call without the lock: an old glibc takes one of its own here, and allocates under that. */
static bool has_gone(const struct code_mapping *mapping)
{
	return mapping->range.end &&
	       mapping->identity != identity_of(loaded_file_at(mapping->range.start));
}

bool mappings_drop_unloaded(void)
{
	bool any = false;

	for (uint32_t i = 0; i < __atomic_load_n(&process->mapping_count, __ATOMIC_ACQUIRE); i++) {
		if (has_gone(&process->mappings[i])) {
			__atomic_store_n(&process->mappings[i].range.end, 0, __ATOMIC_RELAXED);
			any = true;
		}
	}
	return any;
}
