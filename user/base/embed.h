/*
 * Files that are part of sepctl, so that it works when copied alone. After
 * $(eval $(call embed,NAME,FILE)) in a .mk fragment, declare:
 *   extern const struct embedded embedded_NAME;
 */
#pragma once

#include <stddef.h>

struct embedded {
	const char *bytes; /* followed by a NUL */
	size_t size;
};
