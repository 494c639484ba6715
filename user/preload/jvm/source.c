// SPDX-License-Identifier: MIT
#include "preload/jvm/source.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_ROOTS = 16 };

static char *roots[MOST_ROOTS];
static unsigned root_count;

static void add_root(const char *base, const char *layout)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s/.", base, layout);
	if (root_count < MOST_ROOTS && (roots[root_count] = realpath(path, NULL)))
		root_count++;
}

static void list_roots(jvmtiEnv *jvmti)
{
	static const char *const from_here[] = { ".", "src", "src/main/java", "src/test/java" };
	/* Beside the sources, and where Maven and Gradle put them. */
	static const char *const from_classes[] = { ".", "../../src/main/java",
						    "../../../../src/main/java" };
	char *class_path = NULL, *rest, *entry;

	(*jvmti)->GetSystemProperty(jvmti, "java.class.path", &class_path);
	for (rest = class_path; (entry = strsep(&rest, ":"));)
		for (size_t i = 0; *entry && i < sizeof(from_classes) / sizeof(*from_classes); i++)
			add_root(entry, from_classes[i]);
	(*jvmti)->Deallocate(jvmti, (unsigned char *)class_path);
	for (size_t i = 0; i < sizeof(from_here) / sizeof(*from_here); i++)
		add_root(".", from_here[i]);
}

bool source_find(jvmtiEnv *jvmti, const char *relative, char found[PATH_MAX])
{
	if (!strncmp(relative, "java/", 5) || !strncmp(relative, "jdk/", 4))
		return false;
	if (!root_count)
		list_roots(jvmti);
	for (unsigned i = 0; i < root_count; i++)
		if (snprintf(found, PATH_MAX, "%s/%s", roots[i], relative) < PATH_MAX &&
		    !access(found, R_OK))
			return true;
	return false;
}
