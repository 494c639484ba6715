/* The kernel's tracefs. Where it is not mounted, root reads it through a mount attached nowhere. */
#pragma once

#include <glib.h>

/* The root of such a mount, or -1 with errno set. */
int tracefs_mount(void);

/* The text of one of its files, such as "available_events", or NULL. The caller frees it. */
char *tracefs_text(const char *format, ...) G_GNUC_PRINTF(1, 2);
