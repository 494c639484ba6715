// SPDX-License-Identifier: MIT
#pragma once

#include <jvmti.h>
#include <limits.h>
#include <stdbool.h>

/* Looks for a path such as "a/b/C.java" in the usual layouts, near the classes and from here. */
bool source_find(jvmtiEnv *jvmti, const char *relative, char found[PATH_MAX]);
