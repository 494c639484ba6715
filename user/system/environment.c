#include "system/environment.h"

#include <glib.h>
#include <string.h>
#include <sys/auxv.h>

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

void environment_find_in_sudo(pid_t parent)
{
	g_autofree char *link = g_strdup_printf("/proc/%d/exe", parent);
	g_autofree char *program = g_file_read_link(link, NULL);

	if (!program || !g_str_has_prefix(basename(program), "sudo"))
		return;

	g_auto(GStrv) typed = read_list(parent, "cmdline", split);
	g_auto(GStrv) ours = g_get_environ();
	g_autoptr(GStrvBuilder) from_sudo = g_strv_builder_new();
	g_autoptr(GRegex) its_own = g_regex_new(
		"^(PATH|HOME|USER|LOGNAME|SHELL|MAIL|TERM|_|SUDO_[A-Z]+)=", G_REGEX_RAW, 0, NULL);
	bool direct = sudo_ran_us();

	for (char **entry = ours; typed && *entry; entry++)
		if (!has(typed, *entry) && (direct || g_regex_match(its_own, *entry, 0, NULL)))
			g_strv_builder_add(from_sudo, *entry);
	imposed = g_strv_builder_end(from_sudo);
	original = read_list(parent, "environ", split_environment);
}

/* /proc/self/environ is closed to such a program, but the loader only drops the pointers. */
void environment_find_on_stack(char **argv)
{
	const char *begin = strchr(argv[g_strv_length(argv) - 1], '\0') + 1;
	const char *end = (char *)getauxval(AT_EXECFN);

	imposed = g_get_environ();
	original = split_environment(begin, end - begin);
}

bool environment_is_lost(void)
{
	return !original && sudo_ran_us();
}

bool environment_restore(char ***environment)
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
