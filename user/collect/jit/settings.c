#include "collect/jit/settings.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "system/file.h"
#include "system/rights.h"

/*
 * A line dismisses it. Otherwise it outlasts sepctl and every process that has been told of the
 * directory. The brackets keep grep from finding its own arguments.
 */
static const char keeper_script[] =
	"read -r line && exit; rm -rf \"$1/side\" \"$1/python\"; pause=1; "
	"while (cd /proc; cat [0-9]*/environ [0-9]*/cmdline; ls -l [0-9]*/fd) | "
	"grep -qa \"${1##*/}[/]\"; "
	"do sleep $pause; pause=$((pause < 16 ? 2 * pause : pause)); done; rm -rf \"$1\"";

static void prepare_keeper(void *unused)
{
	setsid(); /* out of the reach of Ctrl-C */
	rights_drop(NULL);
}

static void start_keeper(struct jit_settings *settings)
{
	const char *command[] = { "/bin/sh",	       "-c", keeper_script, "sepctl-keeper",
				  settings->directory, NULL };
	const char *environment[] = { "PATH=/usr/bin:/bin", NULL };

	g_spawn_async_with_pipes("/", (char **)command, (char **)environment,
				 G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL |
					 G_SPAWN_CLOEXEC_PIPES,
				 prepare_keeper, NULL, NULL, &settings->keeper, NULL, NULL, NULL);
}

/* Others may pass through to the files that it holds, in case the command changes its user. */
bool jit_settings_make_directory(struct jit_settings *settings)
{
	if (settings->directory)
		return settings->side >= 0;

	g_autofree char *made = g_dir_make_tmp("sep-jit-XXXXXX", NULL);

	if (!made)
		return false;
	settings->directory = g_canonicalize_filename(made, NULL);
	settings->side_path = g_build_filename(settings->directory, "side", NULL);
	start_keeper(settings);
	if (!chmod(settings->directory, 0711) && !mkdir(settings->side_path, 0700))
		settings->side = open(settings->side_path, O_PATH | O_CLOEXEC | O_NOFOLLOW);
	return settings->side >= 0;
}

void jit_settings_set(struct collection *collection, const char *name, const char *value)
{
	collection->environment = g_environ_setenv(collection->environment, name, value, FALSE);
}

char *jit_settings_write(struct jit_settings *settings, const char *name,
			 const struct embedded *contents)
{
	if (!jit_settings_make_directory(settings))
		return NULL;

	g_autofree char *path = g_build_filename(settings->directory, name, NULL);
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0700);

	return file_write(fd, contents->bytes, contents->size) && !fchmod(fd, 0755)
		       ? g_steal_pointer(&path)
		       : NULL;
}

bool jit_settings_has(const struct collection *collection, const char *prefix)
{
	for (char **variable = collection->environment; *variable; variable++)
		if (g_str_has_prefix(*variable, prefix))
			return true;
	return false;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	remove(path);
	return 0;
}

void jit_settings_withdraw(struct jit_settings *settings, bool in_use)
{
	if (settings->directory)
		nftw(in_use ? settings->side_path : settings->directory, remove_entry, 4,
		     FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
	if (!in_use)
		file_write(settings->keeper, "\n", 1);
	file_close(&settings->keeper);
	file_close(&settings->side);
	g_free(settings->directory);
	g_free(settings->side_path);
}
