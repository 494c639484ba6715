#include "cli/versions.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "import/perf_data.h"

static int compare_paths(const void *a, const void *b)
{
	return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* Appends the paths of the files that fit, in the order of their numbers. False if none does. */
static bool add_files(GStrvBuilder *files, const char *directory, const char *pattern)
{
	g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
	g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);

	for (const char *entry; entries && (entry = g_dir_read_name(entries));)
		if (text_matches(pattern, entry))
			g_ptr_array_add(found, g_build_filename(directory, entry, NULL));
	g_ptr_array_sort(found, compare_paths);
	for (unsigned i = 0; i < found->len; i++)
		g_strv_builder_add(files, found->pdata[i]);
	return found->len;
}

static bool add_bench_version(GPtrArray *versions, const char *directory, const char *pattern)
{
	g_autoptr(GStrvBuilder) files = g_strv_builder_new();

	if (!add_files(files, directory, pattern))
		return false;
	g_ptr_array_add(versions, g_strv_builder_end(files));
	return true;
}

GPtrArray *versions_of_bench(const char *directory, GError **error)
{
	g_autoptr(GPtrArray) versions = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
	char pattern[32] = "new1-*.sep";

	if (add_bench_version(versions, directory, "base-*.sep") &&
	    !add_bench_version(versions, directory, "new-*.sep"))
		while (add_bench_version(versions, directory, pattern))
			snprintf(pattern, sizeof(pattern), "new%u-*.sep", versions->len);
	if (versions->len > 1)
		return g_steal_pointer(&versions);
	(void)fail(error,
		   "%s is a directory, but not one that `sepctl bench` made; name the recordings",
		   directory);
	return NULL;
}

static bool add_version(GPtrArray *versions, char *const *paths, GError **error)
{
	g_autoptr(GStrvBuilder) files = g_strv_builder_new();

	for (; *paths; paths++) {
		if (!g_file_test(*paths, G_FILE_TEST_IS_DIR) || perf_data_detect(*paths)) {
			g_strv_builder_add(files, *paths);
			continue;
		}

		g_autoptr(GPtrArray) bench = versions_of_bench(*paths, NULL);

		if (bench)
			return fail(
				error,
				"%s holds several versions; give it alone, or name the recordings",
				*paths);
		if (!add_files(files, *paths, "*.sep"))
			return fail(error, "there is no recording (*.sep) in %s", *paths);
	}
	g_ptr_array_add(versions, g_strv_builder_end(files));
	return true;
}

GPtrArray *versions_of_paths(char *const *base, char *const *new, GError **error)
{
	g_autoptr(GPtrArray) versions = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);

	return add_version(versions, base, error) && add_version(versions, new, error)
		       ? g_steal_pointer(&versions)
		       : NULL;
}
