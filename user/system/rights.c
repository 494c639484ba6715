#include "system/rights.h"

#include <glib.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "system/environment.h"

static struct {
	bool under_sudo;
	uid_t uid;
	gid_t gid;
	char *name, *home;
} invoker;

static bool id_from_environment(const char *name, unsigned *id)
{
	const char *text = getenv(name);
	guint64 value;

	if (!text || !g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32 - 1, &value, NULL))
		return false;
	*id = value;
	return true;
}

static bool is_shell(const char *path)
{
	bool found = !strcmp(basename(path), "su");

	for (const char *shell; !found && (shell = getusershell());)
		found = !strcmp(basename(shell), basename(path));
	endusershell();
	return found;
}

static bool in_roots_home(void)
{
	const struct passwd *root = getpwuid(0);
	g_autofree char *directory = g_get_current_dir();

	return root && g_str_has_prefix(directory, root->pw_dir) &&
	       strchr("/", directory[strlen(root->pw_dir)]);
}

/* Whoever has asked sudo for a shell is root in it. `sudo -i COMMAND` begins in root's home. */
static bool in_roots_shell(void)
{
	g_auto(GStrv) words = g_strsplit(getenv("SUDO_COMMAND") ?: "", " ", -1);

	if (!*words || !is_shell(*words))
		return false;
	for (char **word = words + 1; *word; word++)
		if (**word != '-')
			return in_roots_home();
	return true;
}

void rights_init(char **argv)
{
	if (geteuid() != 0 && getauxval(AT_SECURE))
		environment_find_on_stack(argv);
	if (geteuid() != 0 || !id_from_environment("SUDO_UID", &invoker.uid) ||
	    !id_from_environment("SUDO_GID", &invoker.gid) || invoker.uid == 0 || in_roots_shell())
		return;
	environment_find_in_sudo();

	const struct passwd *account = getpwuid(invoker.uid);

	if (account) {
		invoker.name = g_strdup(account->pw_name);
		invoker.home = g_strdup(account->pw_dir);
	}
	if (!account || initgroups(invoker.name, invoker.gid))
		setgroups(0, NULL);
	invoker.under_sudo = true;
	rights_lower(&(bool){ false });
}

uid_t rights_user(void)
{
	return invoker.under_sudo ? invoker.uid : geteuid();
}

bool rights_raise(void)
{
	if (!invoker.under_sudo)
		return true;
	setfsgid(0);
	return setfsuid(0) == 0;
}

void rights_lower(const bool *was_root)
{
	if (*was_root)
		return;
	setfsgid(invoker.gid);
	setfsuid(invoker.uid);
}

void rights_drop(void *unused)
{
	if (invoker.under_sudo && (setresgid(invoker.gid, invoker.gid, invoker.gid) ||
				   setresuid(invoker.uid, invoker.uid, invoker.uid)))
		_exit(126);
}

char **rights_user_environment(char **environment)
{
	if (environment_restore(&environment) || !invoker.name)
		return environment;
	environment = g_environ_setenv(environment, "HOME", invoker.home, TRUE);
	environment = g_environ_setenv(environment, "USER", invoker.name, TRUE);
	return g_environ_setenv(environment, "LOGNAME", invoker.name, TRUE);
}

char *rights_cache_directory(const char *name)
{
	char *path = invoker.home && !getenv("XDG_CACHE_HOME")
			     ? g_build_filename(invoker.home, ".cache", "sep", name, NULL)
			     : g_build_filename(g_get_user_cache_dir(), "sep", name, NULL);

	g_mkdir_with_parents(path, 0700);
	return path;
}
