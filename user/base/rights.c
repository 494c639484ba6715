#include "base/rights.h"

#include <glib.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <unistd.h>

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

void rights_init(void)
{
	if (geteuid() != 0 || !id_from_environment("SUDO_UID", &invoker.uid) ||
	    !id_from_environment("SUDO_GID", &invoker.gid) || invoker.uid == 0)
		return;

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
	if (!invoker.name)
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
