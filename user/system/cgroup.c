#include "system/cgroup.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "system/file.h"
#include "system/rights.h"

/* A mount is described as the topmost cgroup that it shows. */
typedef ARRAY(struct cgroup) mount_list;

static char *with_slash(const char *path)
{
	return g_strconcat(path, g_str_has_suffix(path, "/") ? "" : "/", NULL);
}

/* "ID PARENT DEVICE ROOT POINT ... - TYPE SOURCE OPTIONS", with spaces in paths escaped. */
static void list_mounts(mount_list *mounts)
{
	enum { ROOT = 3, POINT, REST };
	g_autofree char *text = file_text("/proc/self/mountinfo");
	g_auto(GStrv) lines = g_strsplit(text ?: "", "\n", -1);

	for (char **line = lines; *line; line++) {
		bool first_version = strstr(*line, " - cgroup ");

		if (!first_version && !strstr(*line, " - cgroup2 "))
			continue;

		g_auto(GStrv) fields = g_strsplit(*line, " ", REST + 1);
		g_autofree char *root = g_strcompress(fields[ROOT]);
		g_autofree char *point = g_strcompress(fields[POINT]);
		char **options =
			first_version ? g_strsplit(strrchr(*line, ' ') + 1, ",", -1) : NULL;

		array_push(mounts, (struct cgroup){ with_slash(point), with_slash(root), options });
	}
}

/* perf_event is in the unified hierarchy unless another has taken it. */
static const struct cgroup *mount_of_perf_event(const mount_list *mounts)
{
	const struct cgroup *unified = NULL;

	for_each(mount, mounts)
		if (!mount->controllers)
			unified = unified ?: mount;
		else if (g_strv_contains((const char **)mount->controllers, "perf_event"))
			return mount;
	return unified;
}

static bool find_directory(struct cgroup *cgroup, const mount_list *mounts, const char *path)
{
	g_autofree char *real = g_file_test(path, G_FILE_TEST_IS_DIR) ? realpath(path, NULL) : NULL;
	g_autofree char *directory = real ? with_slash(real) : NULL;
	const struct cgroup *found = NULL;

	for_each(mount, mounts)
		if (directory && g_str_has_prefix(directory, mount->directory))
			found = mount;
	if (!found)
		return false;
	cgroup->path = g_strconcat(found->path, directory + strlen(found->directory), NULL);
	cgroup->controllers = g_strdupv(found->controllers);
	cgroup->directory = g_steal_pointer(&directory);
	return true;
}

bool cgroup_find(struct cgroup *cgroup, const char *name, GError **error)
{
	AS_ROOT;
	mount_list mounts = { 0 };

	list_mounts(&mounts);

	const struct cgroup *usual = mount_of_perf_event(&mounts);
	g_autofree char *path = g_build_filename(usual ? usual->directory : "", name, NULL);
	bool found =
		(*name == '/' && find_directory(cgroup, &mounts, name)) ||
		(usual && find_directory(cgroup, &mounts, path)) ||
		fail(error,
		     "there is no cgroup '%s'; give one cgroup's directory, or its path under %s",
		     name, usual ? usual->directory : "cgroup2, which is not mounted here");

	for_each(mount, &mounts)
		cgroup_free(mount);
	array_free(&mounts);
	return found;
}

void cgroup_free(struct cgroup *cgroup)
{
	g_free(cgroup->directory);
	g_free(cgroup->path);
	g_strfreev(cgroup->controllers);
	g_clear_pointer(&cgroup->ids, g_hash_table_unref);
}

/* Each line is "ID:CONTROLLER,...:PATH", with no controllers for the unified hierarchy. */
void cgroup_holds(const struct cgroup *cgroup, const char *task, bool *holds)
{
	g_autofree char *text = file_text("%s/cgroup", task);
	g_auto(GStrv) lines = g_strsplit(text ?: "", "\n", -1);

	for (char **line = lines; *line; line++) {
		g_auto(GStrv) fields = g_strsplit(*line, ":", 3);

		if (g_strv_length(fields) < 3)
			continue;
		g_strdelimit(fields[1], ",", '\0');
		if (cgroup->controllers
			    ? !g_strv_contains((const char **)cgroup->controllers, fields[1])
			    : *fields[1])
			continue;

		g_autofree char *path = with_slash(fields[2]);
		g_autofree char *program = g_strconcat(task, "/exe", NULL);

		/* Version 1 shows a thread that is exiting at its root. */
		if (!cgroup->controllers || strcmp(path, "/") || !strcmp(cgroup->path, "/") ||
		    g_file_test(program, G_FILE_TEST_EXISTS))
			*holds = g_str_has_prefix(path, cgroup->path);
	}
}

/* An id is the number of a directory's inode, and is never used again. */
static void list_ids(struct cgroup *cgroup)
{
	AS_ROOT;
	FTS *walk = fts_open((char *[]){ cgroup->directory, NULL },
			     FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);

	for (const FTSENT *entry; walk && (entry = fts_read(walk));)
		if (entry->fts_info == FTS_D)
			g_hash_table_insert(cgroup->ids, GSIZE_TO_POINTER(entry->fts_ino), cgroup);
	if (walk)
		fts_close(walk);
}

bool cgroup_holds_id(struct cgroup *cgroup, uint64_t id)
{
	void *key = GSIZE_TO_POINTER(id);

	cgroup->ids = cgroup->ids ?: g_hash_table_new(NULL, NULL);
	if (!g_hash_table_contains(cgroup->ids, key)) {
		g_hash_table_insert(cgroup->ids, key, NULL);
		list_ids(cgroup);
	}
	return g_hash_table_lookup(cgroup->ids, key);
}
