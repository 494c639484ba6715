/* Decides which module a mapping belongs to, and holds the modules' files open. */
#pragma once

#include "reduce/record.h"
#include "reduce/space.h"
#include "store/recording.h"

struct module_set {
	struct recording *recording;
	bool live; /* the processes are running now, on this machine */
	uint64_t origin, wall_clock_ahead; /* the second is added to a record's time */
	const struct search_paths *search; /* NULL if live */
	TABLE(struct sighting) sightings;
	ARRAY(int) files_plus_one;
	GSList *unopened;
	uint32_t vdso_build_id;
	GThread *closer; /* of the files that the last roll dropped */
};

struct module_set *module_set_new(struct recording *recording, uint64_t origin, bool live);
void module_set_free(struct module_set *set);

/* The mapping of a RECORD_MAP. If it may `wait`, that is left `unopened`, at almost no cost. */
struct mapping module_set_map(struct module_set *set, const struct record *record, bool wait);
/* Finishes a mapping if it is `unopened`, as seen from the process `pid`. */
void module_set_open(struct module_set *set, struct mapping *mapping, uint32_t pid);

/* The module's descriptor, or -1. */
int module_set_file(const struct module_set *set, uint32_t module);

/* Our own vdso or a copy, whichever has that build id; or NULL. The caller closes it. */
struct elf_file *module_set_open_vdso(const struct module_set *set, const char *path,
				      const char *build_id);

/* Its part of a roll. It closes the files of the modules that have gone. */
struct roll;
void module_set_visit_rows(struct module_set *set, const struct roll *roll);
