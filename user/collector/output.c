#include "collector/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/writer.h"
#include "system/file.h"
#include "system/rights.h"

#define NUMBERED "r%03ld.sep"

static long highest_number(void)
{
	g_autoptr(GDir) entries = g_dir_open(".", 0, NULL);
	long highest = -1;

	for (const char *name; entries && (name = g_dir_read_name(entries));) {
		long number = strtol(name + 1, NULL, 10);
		g_autofree char *expected = g_strdup_printf(NUMBERED, number);

		if (!strcmp(name, expected) && number < INT_MAX)
			highest = MAX(highest, number);
	}
	return highest;
}

char *output_newest(void)
{
	long number = highest_number();

	return number < 0 ? NULL : g_strdup_printf(NUMBERED, number);
}

static int create_new(const char *path)
{
	return open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

static int create_numbered(struct output *output)
{
	for (long number = highest_number() + 1;; number++) {
		g_free(output->path);
		output->path = g_strdup_printf(NUMBERED, number);

		int fd = create_new(output->path);

		if (fd >= 0 || errno != EEXIST)
			return fd;
	}
}

int output_create(struct output *output, const char *path, bool force, GError **error)
{
	*output = (struct output){ .path = g_strdup(path) };

	int fd = path ? create_new(path) : create_numbered(output);
	bool exists = fd < 0 && errno == EEXIST;
	bool replaceable = exists && g_file_test(path, G_FILE_TEST_IS_REGULAR);

	if (replaceable && force) {
		output->draft = g_strconcat(path, ".XXXXXX", NULL);
		fd = mkostemp(output->draft, O_CLOEXEC);
	}
	if (fd >= 0)
		return fd;
	if (replaceable && !force)
		g_set_error(error, SEP_ERROR, ERROR_FAILED,
			    "%s exists; choose another name, or replace it with --force", path);
	else if (exists && !replaceable)
		g_set_error(error, SEP_ERROR, ERROR_FAILED,
			    "%s exists and is not a regular file; choose another name", path);
	else
		g_set_error(error, SEP_ERROR, ERROR_FAILED,
			    "cannot create %s: %s%s; name another place with -o", output->path,
			    g_strerror(errno),
			    errno == EACCES && rights_user() != geteuid()
				    ? " (under sudo, files are written with your own rights)"
				    : "");
	output->kept = true;
	return -1;
}

bool output_displace(struct output *output, GError **error)
{
	if (!output->draft)
		return true;

	g_autofree char *aside = g_strdup(output->draft);

	aside[strlen(output->path)] = '~';
	if (!rename(output->path, aside))
		output->aside = g_steal_pointer(&aside);
	if (rename(output->draft, output->path))
		return fail_errno(error, "cannot replace %s", output->path);
	g_clear_pointer(&output->draft, g_free);
	return true;
}

static void *remove_file(void *path)
{
	unlink(path);
	return NULL;
}

bool output_keep(struct output *output, GError **error)
{
	if (output->aside)
		output->remover = g_thread_try_new("remover", remove_file, output->aside, NULL);
	output->kept = !output->draft || !rename(output->draft, output->path);
	return output->kept || fail_errno(error, "cannot replace %s", output->path);
}

void output_free(struct output *output)
{
	if (output->path && !output->kept)
		unlink(output->draft ?: output->path);
	if (output->remover)
		g_thread_join(output->remover);
	else if (output->aside && output->kept)
		unlink(output->aside);
	else if (output->aside)
		rename(output->aside, output->path);
	g_free(output->aside);
	g_free(output->path);
	g_free(output->draft);
}

/* Tries NAME.sep, then NAME-2.sep and so on. */
static bool move_near(struct recording *recording, const char *wanted)
{
	int stem = (int)(strlen(wanted) - (g_str_has_suffix(wanted, ".sep") ? strlen(".sep") : 0));

	for (unsigned number = 1;; number++) {
		g_autofree char *path = number == 1 ? g_strdup(wanted)
						    : g_strdup_printf("%.*s-%u%s", stem, wanted,
								      number, wanted + stem);
		AUTO_CLOSE int fd = create_new(path);

		if (fd < 0 && errno == EEXIST)
			continue;
		if (fd >= 0 && recording_move(recording, fd, path))
			return true;
		if (fd >= 0)
			unlink(path);
		return false;
	}
}

bool output_rescue(struct recording *recording, GError **error)
{
	g_autofree char *old = g_strdup(recording->path);

	if (recording_locate(recording)) {
		if (strcmp(old, recording->path))
			say("%s was moved during the run; the recording is in %s", old,
			    recording->path);
		return true;
	}

	const char *fate = g_file_test(old, G_FILE_TEST_EXISTS) ? "replaced" : "deleted";

	if (!move_near(recording, old)) {
		g_autofree char *path = rights_cache_path("rescued", basename(old));

		if (!move_near(recording, path))
			return fail_errno(error,
					  "%s was %s during the run, and cannot be saved as %s",
					  old, fate, path);
	}
	say("%s was %s during the run; the recording is in %s", old, fate, recording->path);
	return true;
}

static const char *rank(void)
{
	static const char *const variables[] = { "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
						 "MV2_COMM_WORLD_RANK", "SLURM_PROCID" };

	for (size_t i = 0; i < G_N_ELEMENTS(variables); i++)
		if (getenv(variables[i]))
			return getenv(variables[i]);
	return NULL;
}

char *output_expand(const char *name, const char *host, GError **error)
{
	g_autoptr(GString) path = g_string_new(NULL);

	for (; *name; name++) {
		if (*name != '%' || !name[1] || !strchr("hr%", name[1])) {
			g_string_append_c(path, *name);
		} else if (*++name == 'r' && !rank()) {
			g_set_error(
				error, SEP_ERROR, ERROR_USAGE,
				"-o has %%r, but there is no rank here; run sepctl under mpirun or srun, not around it");
			return NULL;
		} else {
			g_string_append(path, *name == 'h' ? host : *name == 'r' ? rank() : "%");
		}
	}
	return g_strdup(path->str);
}
