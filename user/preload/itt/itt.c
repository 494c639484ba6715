/* SPDX-License-Identifier: MIT */
/*
 * A collector for Intel's ITT. The part of ITT that is linked into a program loads the library
 * named by INTEL_LIBITTNOTIFY64, and hands it a list of function pointers to fill in.
 */
#include <pthread.h>
#include <search.h>
#include <sep/marks.h>
#include <string.h>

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

struct entry_point {
	const char *name;
	void **pointer;
	void *first_call, *nothing;
	int group;
};

struct itt_state {
	unsigned char magic[8];
	unsigned long version[3];
	long flags[3];
	pthread_mutex_t mutex;
	void *library, *error_handler, *library_path;
	struct entry_point *entry_points;
};

__attribute__((visibility("default"))) void __itt_api_init(struct itt_state *state, int groups);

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
	made->handle.text = made->domain.name = memcpy(made->text, text, strlen(text) + 1);
	made->domain.enabled = 1;
	pthread_mutex_lock(&lock);
	found = tsearch(made, &names, compare);

	struct named *kept = found ? *found : NULL;

	pthread_mutex_unlock(&lock);
	if (kept != made)
		free(made);
	return kept;
}

static struct domain *create_domain(const char *name)
{
	struct named *named = intern(name);

	return named ? &named->domain : NULL;
}

static struct string_handle *create_handle(const char *text)
{
	struct named *named = intern(text);

	return named ? &named->handle : NULL;
}

static void pause_sampling(void)
{
	sep_pause();
}

static void resume_sampling(void)
{
	sep_resume();
}

static void begin_task(const struct domain *domain, struct id task, struct id parent,
		       const struct string_handle *name)
{
	sep_begin(name && name->text && *name->text ? name->text : "task");
}

/* Every form of beginning counts, since any form of end may close it. */
static void begin_nameless_task(void)
{
	begin_task(NULL, (struct id){ 0 }, (struct id){ 0 }, NULL);
}

/* Its time is on a clock of the program's own, so it begins now. */
static void begin_timed_task(const struct domain *domain, const void *clock,
			     unsigned long long time, struct id task, struct id parent,
			     const struct string_handle *name)
{
	begin_task(domain, task, parent, name);
}

static void end_task(const struct domain *domain)
{
	sep_end();
}

void __itt_api_init(struct itt_state *state, int groups)
{
	static const struct {
		const char *name;
		void *function;
	} ours[] = {
		{ "__itt_domain_create", create_domain },
		{ "__itt_string_handle_create", create_handle },
		{ "__itt_pause", pause_sampling },
		{ "__itt_detach", pause_sampling },
		{ "__itt_resume", resume_sampling },
		{ "__itt_task_begin", begin_task },
		{ "__itt_task_begin_ex", begin_timed_task },
		{ "__itt_task_begin_fn", begin_nameless_task },
		{ "__itt_task_begin_fn_ex", begin_nameless_task },
		{ "__itt_task_end", end_task },
		{ "__itt_task_end_ex", end_task },
	};

	for (struct entry_point *entry = state->entry_points; entry->name; entry++) {
		*entry->pointer = entry->nothing;
		for (size_t i = 0; i < sizeof(ours) / sizeof(*ours); i++)
			if (!strcmp(entry->name, ours[i].name))
				*entry->pointer = ours[i].function;
	}
}
