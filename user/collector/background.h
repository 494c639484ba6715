/* Remembers the recording that `start` began, for a `stop` that finds its collector gone. */
#pragma once

/* `host` is NULL for this machine. */
void background_remember(const char *host, const char *path);
/* The path, or NULL; it is then forgotten. The caller frees it. */
char *background_take(const char *host);
