/* SPDX-License-Identifier: MIT */
/*
 * A collector for Intel's ITT. The part of ITT that is linked into a program loads the library
 * named by INTEL_LIBITTNOTIFY64, looks its functions up by name, and ignores those it lacks.
 */
#include <pthread.h>
#include <search.h>
#include <sep/marks.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

/* The public beginnings of ITT's types. A program tests `enabled` before each call on a domain. */
struct domain {
	int enabled;
	const char *name;
	void *reserved[4];
};

struct string_handle {
	const char *text;
	void *reserved[4];
};

struct id {
	unsigned long long words[3];
};

/* The same name must give the same handle. */
struct named {
	struct string_handle handle;
	struct domain domain;
	char text[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *names;

static int compare(const void *a, const void *b)
{
	return strcmp(((const struct named *)a)->text, ((const struct named *)b)->text);
}

static struct named *intern(const char *text)
{
	struct named *made = text ? calloc(1, sizeof(*made) + strlen(text) + 1) : NULL, **found;

	if (!made)
		return NULL;
	made->handle.text = made->domain.name = memcpy(made->text, text, strlen(text));
	made->domain.enabled = 1;
	pthread_mutex_lock(&lock);
	found = tsearch(made, &names, compare);

	struct named *kept = found ? *found : NULL;

	pthread_mutex_unlock(&lock);
	if (kept != made)
		free(made);
	return kept;
}

EXPORTED const char *__itt_api_version(void)
{
	return "sepctl";
}

EXPORTED struct domain *__itt_domain_create(const char *name)
{
	struct named *named = intern(name);

	return named ? &named->domain : NULL;
}

EXPORTED struct string_handle *__itt_string_handle_create(const char *text)
{
	struct named *named = intern(text);

	return named ? &named->handle : NULL;
}

EXPORTED void __itt_pause(void)
{
	sep_pause();
}

EXPORTED void __itt_resume(void)
{
	sep_resume();
}

EXPORTED void __itt_task_begin(const struct domain *domain, struct id task, struct id parent,
			       const struct string_handle *name)
{
	sep_begin(name && name->text && *name->text ? name->text : "task");
}

EXPORTED void __itt_task_end(const struct domain *domain)
{
	sep_end();
}
