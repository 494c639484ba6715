// SPDX-License-Identifier: MIT
/*
 * A program is started with two more variables than it sees: an LD_PRELOAD, which comes after the
 * user's own and so is the one that counts, and then HEAP_VARIABLE.
 */
#include <elf.h>
#include <string.h>

#include "preload/heap/library.h"

#define PRELOAD "LD_PRELOAD="
#define MEMORY HEAP_VARIABLE "="

enum { LONGEST_ENTRY = 64, MOST_ENTRIES = 1 << 16 };

/* The entries, without the user's libraries. */
static char library_entry[LONGEST_ENTRY], memory_entry[LONGEST_ENTRY];

/* `environ` during system and popen. Never freed, since another thread may be reading it. */
static struct {
	char **original;
	unsigned users;
	char *entries[MOST_ENTRIES];
} exposed;

static size_t count_entries(char *const given[])
{
	size_t count = 0;

	while (given && given[count])
		count++;
	return count;
}

/* For a call that comes before every constructor, when `environ` is not set as yet. */
static char **first_environment(void)
{
	char ***words = first_symbol("_dl_argv");

	return words ? *words + count_entries(*words) + 1 : NULL;
}

const char *environment_hide(void)
{
	char **at = environ ?: first_environment();

	if (!at)
		return NULL;
	while (*at && !(at[1] && text_after(at[0], PRELOAD) && text_after(at[1], MEMORY)))
		at++;
	if (!*at || text_span(at[0], ':') >= LONGEST_ENTRY || text_length(at[1]) >= LONGEST_ENTRY)
		return NULL;
	memcpy(library_entry, at[0], text_span(at[0], ':'));
	text_put(memory_entry, at[1]);
	/* /proc/PID/environ shows these bytes. */
	memset(at[0], 0, text_length(at[0]));
	memset(at[1], 0, text_length(at[1]));
	while ((at[0] = at[2]))
		at++;
	/* Go, for one, looks for the auxiliary vector past the end, which the gap now begins. */
	at[1] = (char *)AT_IGNORE;
	return text_after(memory_entry, MEMORY);
}

const char *environment_value(char *const given[], const char *prefix)
{
	for (; given && *given; given++)
		if (text_after(*given, prefix))
			return text_after(*given, prefix);
	return NULL;
}

/* They are in an environment that was copied while they were exposed. */
static bool is_ours(const char *entry)
{
	const char *rest = text_after(entry, library_entry);

	return *memory_entry &&
	       (text_equals(entry, memory_entry) || (rest && (!*rest || *rest == ':')));
}

static const char *users_libraries(char *const given[])
{
	const char *last = "";

	for (; given && *given; given++)
		if (!is_ours(*given))
			last = text_after(*given, PRELOAD) ?: last;
	return last;
}

size_t environment_copy_size(char *const given[])
{
	return (count_entries(given) + 3) * sizeof(char *) + LONGEST_ENTRY + 1 +
	       text_length(users_libraries(given));
}

char **environment_copy(char *const given[], bool profiled, void *room)
{
	char **entries = room, *preload = (char *)(entries + count_entries(given) + 3);

	if (profiled) {
		const char *theirs = users_libraries(given);

		/* First, so that an allocator that the user preloads is underneath. */
		text_put(text_put(text_put(preload, library_entry), *theirs ? ":" : ""), theirs);
	}
	for (; given && *given; given++)
		if (!is_ours(*given))
			*entries++ = *given;
	if (profiled) {
		*entries++ = preload;
		*entries++ = memory_entry;
	}
	*entries = NULL;
	return room;
}

/* Not from another root, user or namespace, where the name leads nowhere or to some other file. */
static bool can_reach_library(void)
{
	const char *path = text_after(library_entry, PRELOAD);
	char target[32] = "";

	KERNEL(readlink, path, target, sizeof(target) - 1);
	/* access judges as if the capabilities that exec will drop had gone. */
	return text_after(target, "/memfd:" HEAP_LIBRARY_LABEL) && !KERNEL(access, path, R_OK) &&
	       KERNEL(getuid) == KERNEL(geteuid) && KERNEL(getgid) == KERNEL(getegid);
}

bool environment_allows_library(char *const given[])
{
	const char *memory = environment_value(given, MEMORY);

	/* Another sepctl's command is its own, and ldd would list this library. */
	if ((memory && !is_ours(memory - text_length(MEMORY))) ||
	    environment_value(given, "LD_TRACE_LOADED_OBJECTS="))
		return false;
	return channel_is_open() && !is_sandboxed() && can_reach_library();
}

bool environment_expose(void)
{
	lock(&process->environment_lock);

	bool fits = exposed.users || environment_copy_size(environ) <= sizeof(exposed.entries);

	if (fits && !exposed.users++) {
		exposed.original = environ;
		environment_copy(environ, true, exposed.entries);
		__atomic_store_n(&environ, exposed.entries, __ATOMIC_RELEASE);
	}
	unlock(&process->environment_lock);
	return fits;
}

/* Keeps what other threads have done meanwhile. To add a variable, they make a new list. */
static void restore_environ(void)
{
	char **list = environ == exposed.entries ? exposed.original : environ;

	/* Only what differs is written: the program's own list may be read-only. */
	for (char **from = environ, **to = list; to; from++) {
		if (*from && is_ours(*from))
			continue;
		if (*to != *from)
			*to = *from;
		to = *from ? to + 1 : NULL;
	}
	__atomic_store_n(&environ, list, __ATOMIC_RELEASE);
}

void environment_conceal(void)
{
	lock(&process->environment_lock);
	if (!--exposed.users)
		restore_environ();
	unlock(&process->environment_lock);
}

void environment_after_fork(void)
{
	if (exposed.users) {
		exposed.users = 0;
		restore_environ();
	}
}
