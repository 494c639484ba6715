/* Every name that an event can have on this machine, from six tables. Names are in lower case. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "events/event.h"

struct event_catalogue {
	/* Fill these in; the rest starts zeroed. */
	bool counting; /* rather than sampling, which topdown's own register cannot do */
	const char *directory; /* of event files; NULL for $SEP_EVENT_FILES, or none */

	bool elsewhere; /* it answers for another processor than this machine's */
	json_t *filed[MOST_CORE_TYPES]; /* the files' events by name, once they have been read */
	GStrv tracepoints; /* the same */
};

void event_catalogue_free(struct event_catalogue *catalogue);
typedef struct event_catalogue event_catalogue_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(event_catalogue_t, event_catalogue_free)

/* From now on this process takes the processor for another, such as "GenuineIntel-6-8F". */
bool event_catalogue_assume(struct event_catalogue *catalogue, const char *id, GError **error);

/* Why this processor's own names are missing, and what to do; NULL if they are there. */
const char *event_catalogue_gap(const struct event_catalogue *catalogue);

/* Fills in an event but for its name and modes. A wrong name fails with the nearest right ones. */
bool event_catalogue_find(struct event_catalogue *catalogue, const char *name, struct event *event,
			  GError **error);

/* Reads the tracepoints' names, which are listed only from then on. NULL if they cannot be read. */
char **event_catalogue_tracepoints(struct event_catalogue *catalogue);

struct catalogue_entry {
	char *name, *summary;
	const char *origin; /* the table's */
};

typedef ARRAY(struct catalogue_entry) entry_list;

/* Appends every name once. */
bool event_catalogue_list(struct event_catalogue *catalogue, entry_list *entries, GError **error);
void entry_list_add(entry_list *entries, const char *name, const char *summary);
void entry_list_free(entry_list *entries);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(entry_list, entry_list_free)

/*
 * The tables, in the order in which they are asked. `find` is given a raw event with no encodings,
 * and leaves it so unless it knows the name.
 */
struct event_table {
	const char *origin;
	bool local; /* it knows only this machine's processor */
	bool (*find)(const struct event_catalogue *catalogue, const char *name,
		     struct event *event);
	void (*list)(const struct event_catalogue *catalogue, entry_list *entries);
};

extern const struct event_table builtin_events, filed_events, shipped_events, libpfm_events,
	sysfs_events, tracepoint_events;

/* The first of a built-in event's names, given any of them; or NULL. */
const char *builtin_first_name(const char *name);
/* Sets the cause of a raw event whose code is a built-in event's. */
void builtin_find_cause(struct event *event);

/* Reads the catalogue's directory, if it has one, the first time. */
bool event_files_read(struct event_catalogue *catalogue, GError **error);

/* Spells Intel's "offcore_response:request=a:response=b" as "offcore_response.a.b". */
char *event_name_without_keys(const char *name);

/* From the columns of a vendor's list, such as "0-3" and "0x1a6,0x1a7". Other text means none. */
struct encoding encoding_as_listed(uint64_t code, const char *counters, const char *registers,
				   uint64_t value);
/* The PMU under which a hybrid model's lists have a type of core, even if it is the only one. */
const char *core_unit(const struct core_type *type);

bool shipped_knows_processor(void);
bool libpfm_knows_processor(void);

/* Makes a raw event one of a PMU outside the cores. False if the kernel has no such PMU. */
bool sysfs_use_pmu(const char *pmu, struct event *event);
/* Applies the fields of one of that PMU's named events. */
bool sysfs_find_outside_cores(const char *name, struct event *event);
