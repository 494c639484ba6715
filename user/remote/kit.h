/*
 * This sepctl on a machine that has none. It travels with its libraries and their loader, so the
 * target needs only an x86-64 kernel, sh and tar.
 */
#pragma once

#include "base/error.h"

/* Where things are kept on a target, in the shell's terms. */
#define TARGET_HOME "\"${XDG_CACHE_HOME:-$HOME/.cache}\"/sep"

/* Puts it on the host, unless this very build is there already. */
bool kit_install(const char *host, GError **error);

/* The shell words that run it there. */
const char *kit_command(void);
