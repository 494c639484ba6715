/* Kernel modules as modprobe finds them. */
#pragma once

#include <stdbool.h>

/* Its file, which the caller frees; or NULL. A NULL `release` is the running kernel's. */
char *installed_module_path(const char *release, const char *name);
bool installed_module_is_signed(const char *name);
/* Loads it into the running kernel. Returns 0 or an errno. */
int installed_module_load(const char *name);

/* libkmod is loaded only when one of those needs it. This does so now; NULL if it cannot. */
void *installed_module_prepare(void);
