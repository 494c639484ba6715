/* The kernel settings that make one run differ from the next, and --quiet-machine. */
#pragma once

#include "machine/settings.h"

enum noise { NOISE_GOVERNOR, NOISE_TURBO, NOISE_IDLE, NOISE_ASLR, NOISE_NUMA, NOISE_COUNT };

struct noise_source {
	const char *key; /* in a recording's conditions */
	const char *title;
	const char *harm; /* what it does to measurements */
};

extern const struct noise_source noise_sources[NOISE_COUNT];

enum { EVERY_CPU = -1 };

/*
 * Its present state in a word or two, which the caller frees; NULL if the machine has no such
 * setting. Appends to `changes`, if given, whatever would quieten it.
 */
char *noise_state(enum noise noise, int cpu, setting_list *changes);

/* Quietens every source until settings_restore. *saved may be NULL if none needs it. */
bool noise_quieten(struct saved_settings **saved, GError **error);

/*
 * Gives the next process that this one starts a fresh memory layout, so that a lucky one is not
 * taken for a gain. `program` is its file, or NULL.
 */
void noise_refresh_layout(const char *program);
