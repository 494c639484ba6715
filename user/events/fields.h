/* The fields of an event's configuration, such as umask=0x10. */
#pragma once

#include "base/error.h"
#include "events/event.h"

/* USR, OS, INT and EN, which whoever programs the counter sets. */
#define SELECT_CONTROL_BITS UINT64_C(0x530000)

/* Whether the event has a field of this name. Intel's and libpfm4's short names count too. */
bool field_exists(const struct event *event, const char *field);

/* Sets a field on each core type that has the event. A generic event becomes a raw one. */
bool field_set(struct event *event, const char *field, uint64_t value, GError **error);

/* The same, on one core type, for a list such as "event=0xcd,umask=0x1,ldlat=3". */
bool fields_set_from_list(struct event *event, unsigned core_type, const char *list);
