/*
 * .NET spells a method one way in a perf map, another in EventPipe and a third in metadata. All
 * become the same C#-like name here, so that the bodies of a method add up.
 */
#pragma once

#include <glib.h>

#include "resolve/dotnet/assembly.h"

enum { ELEMENT_VALUE_TYPE = 0x11, ELEMENT_CLASS = 0x12, ELEMENT_GENERIC = 0x15 };

/*
 * "System.String.Concat(string, string)". Type arguments are left out, and anything before the
 * signature's parameters is ignored. The caller frees it.
 */
char *managed_name(const char *type, const char *method, const char *signature);

/* Steps over one type of a signature, the additions of ReadyToRun included. */
void signature_skip_type(struct cursor *signature);

/* The row in TYPES that a row of METHODS belongs to. */
uint32_t signature_owner(const struct metadata *metadata, uint32_t method);

/* The name that managed_name gives the same method. The caller frees it. */
char *signature_method_name(const struct metadata *metadata, uint32_t method);
