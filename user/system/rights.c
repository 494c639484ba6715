#include "system/rights.h"

#include <errno.h>
#include <glib.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "system/file.h"

/*
 * The environment as the user gave it. sudo replaces most of it, and the loader takes variables
 * from a program that has capabilities. It is for processes with the user's rights, never root's.
 */
static char **original;
/* The entries of our own that say nothing of what the user wants. */
static char **imposed;

static char **split(const char *bytes, size_t size)
{
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();

	for (const char *word = bytes; word < bytes + size; word += strlen(word) + 1)
		g_strv_builder_add(words, word);
	return g_strv_builder_end(words);
}

/* Older loaders, such as glibc 2.36's, cut GLIBC_TUNABLES at each colon, where it lies. */
static char **split_environment(const char *bytes, size_t size)
{
	g_autofree char *whole = g_memdup2(bytes, size + 1);

	for (char *entry = whole, *end; entry < whole + size; entry = end + 1)
		for (end = strchr(entry, '\0');
		     g_str_has_prefix(entry, "GLIBC_TUNABLES=") && end + 1 < whole + size &&
		     g_str_has_prefix(end + 1, "glibc.");
		     end = strchr(end, '\0'))
			*end = ':';
	return split(whole, size);
}

static char **read_list(pid_t pid, const char *name, char **(*parse)(const char *, size_t))
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
	g_autofree char *bytes = NULL;
	size_t size;

	return g_file_get_contents(path, &bytes, &size, NULL) ? parse(bytes, size) : NULL;
}

static bool has(char **list, const char *word)
{
	return g_strv_contains((const char *const *)list, word);
}

/* Otherwise a program in between, such as a shell, may have set variables for us. */
static bool sudo_ran_us(void)
{
	const char *command = getenv("SUDO_COMMAND") ?: "", *us = (char *)getauxval(AT_EXECFN);

	return g_str_has_prefix(command, us) && strchr(" ", command[strlen(us)]);
}

/* The nearest sudo among the ancestors that are root's, or 0. Sets *child to the one below it. */
static pid_t find_sudo(pid_t *child)
{
	*child = getpid();
	for (pid_t pid = getppid(); pid > 1;) {
		g_autofree char *status = file_text("/proc/%d/status", pid);
		g_autofree char *link = g_strdup_printf("/proc/%d/exe", pid);
		g_autofree char *program = g_file_read_link(link, NULL);
		const char *ids = status ? strstr(status, "\nPPid:") : NULL;
		int parent, user;

		if (!program || !ids ||
		    sscanf(ids, " PPid: %d TracerPid: %*d Uid: %*d %d", &parent, &user) != 2 ||
		    user)
			break;
		if (g_str_has_prefix(basename(program), "sudo"))
			return pid;
		*child = pid;
		pid = parent;
	}
	return 0;
}

static void remove_original(const char *entry)
{
	g_autofree char *name = g_strndup(entry, strcspn(entry, "="));

	original = g_environ_unsetenv(original, name);
}

/* `sudo env -u NAME sepctl` leaves no other trace, since sudo had removed the variable already. */
static void follow_env_options(char **typed)
{
	bool in_env = false;

	for (; *typed && strcmp(basename(*typed), program_invocation_short_name); typed++) {
		if (!in_env || **typed != '-')
			in_env = !strcmp(basename(*typed), "env");
		else if (typed[1] && (!strcmp(*typed, "-u") || !strcmp(*typed, "--unset")))
			remove_original(*++typed);
		else if (g_str_has_prefix(*typed, "-u"))
			remove_original(*typed + strlen("-u"));
		else if (g_str_has_prefix(*typed, "--unset="))
			remove_original(*typed + strlen("--unset="));
	}
}

/* Reads the user's environment from the sudo above us, with root's rights. */
static void environment_find_in_sudo(void)
{
	pid_t child, sudo = find_sudo(&child);
	g_auto(GStrv) typed = read_list(sudo, "cmdline", split);
	g_auto(GStrv) given = read_list(child, "environ", split_environment);
	g_auto(GStrv) ours = g_get_environ();

	/* A sudo further up may be another user's. */
	if (!typed || !given || g_strcmp0(g_environ_getenv(given, "SUDO_UID"), getenv("SUDO_UID")))
		return;

	g_autoptr(GStrvBuilder) from_sudo = g_strv_builder_new();
	g_autoptr(GRegex) its_own = g_regex_new(
		"^(PATH|HOME|USER|LOGNAME|SHELL|MAIL|TERM|_|SUDO_[A-Z]+)=", G_REGEX_RAW, 0, NULL);
	bool direct = sudo_ran_us();

	for (char **entry = ours; *entry; entry++)
		if (!has(typed, *entry) &&
		    (direct || (has(given, *entry) && g_regex_match(its_own, *entry, 0, NULL))))
			g_strv_builder_add(from_sudo, *entry);
	imposed = g_strv_builder_end(from_sudo);
	original = read_list(sudo, "environ", split_environment);
	if (!original)
		return;
	follow_env_options(typed);
	/* What a program in between has changed is put back by environment_restore. */
	for (char **entry = given; !direct && *entry; entry++)
		if (!has(ours, *entry))
			remove_original(*entry);
}

/* With capabilities /proc/self/environ is closed, but the loader only drops the pointers. */
static void environment_find_on_stack(char **argv)
{
	const char *begin = strchr(argv[g_strv_length(argv) - 1], '\0') + 1;
	const char *end = (char *)getauxval(AT_EXECFN);

	imposed = g_get_environ();
	original = split_environment(begin, end - begin);
}

bool environment_is_lost(void)
{
	return !original && getenv("SUDO_COMMAND");
}

/* Replaces *environment by the user's, with what sepctl has set since. False if none was found. */
static bool environment_restore(char ***environment)
{
	if (!original)
		return false;

	g_auto(GStrv) ours = *environment;

	*environment = g_strdupv(original);
	for (char **entry = ours; *entry; entry++) {
		g_auto(GStrv) parts = g_strsplit(*entry, "=", 2);

		if (parts[0] && parts[1] && !has(imposed, *entry))
			*environment = g_environ_setenv(*environment, parts[0], parts[1], TRUE);
	}
	return true;
}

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

char *rights_cache_path(const char *directory, const char *name)
{
	g_autofree char *path = rights_cache_directory(directory);

	return g_build_filename(path, name, NULL);
}
