#include "system/host.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "system/file.h"
#include "system/rights.h"
#include "system/safe_open.h"

enum { STAT_FIELDS_BEFORE_START = 20 /* counting from the end of the name */ };

char *host_text(const struct host *host, const char *file)
{
	AS_ROOT;
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/%s", host->proc, file);
	char *text;
	gsize size;

	if (!g_file_get_contents(path, &text, &size, NULL))
		return NULL;
	for (gsize i = 0; i < size; i++)
		text[i] = text[i] ?: '\n';
	return text;
}

/* What follows `key` on the line that begins with it, or NULL. */
static char *line_value(const char *text, const char *key)
{
	for (const char *line = text; line && *line; line = strchr(line + 1, '\n')) {
		const char *start = line + (*line == '\n');

		if (g_str_has_prefix(start, key))
			return g_strndup(start + strlen(key), strcspn(start + strlen(key), "\n"));
	}
	return NULL;
}

char *host_variable(const struct host *host, const char *name)
{
	g_autofree char *environment = host_text(host, "environ");
	g_autofree char *key = g_strconcat(name, "=", NULL);

	return line_value(environment, key);
}

/* The last number on a line of /proc/PID/status: the innermost pid, or the file-system user. */
static uint64_t status_number(const char *status, const char *key, int base, uint64_t otherwise)
{
	g_autofree char *values = line_value(status, key);
	const char *last = values ? strrchr(values, '\t') : NULL;

	return last ? g_ascii_strtoull(last + 1, NULL, base) : otherwise;
}

static uint64_t read_start_ticks(const struct host *host)
{
	g_autofree char *stat = host_text(host, "stat");
	const char *field = stat ? strrchr(stat, ')') : NULL;

	for (int i = 0; field && i < STAT_FIELDS_BEFORE_START; i++)
		field = strchr(field + 1, ' ');
	return field ? g_ascii_strtoull(field + 1, NULL, 10) : 0;
}

void host_open(struct host *host, pid_t pid)
{
	AS_ROOT;
	g_autofree char *path = g_strdup_printf("/proc/%d", pid);

	*host = (struct host){ .pid = pid, .proc = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) };

	g_autofree char *status = host_text(host, "status");

	host->own_pid = status_number(status, "NSpid:", 10, pid);
	host->user = status_number(status, "Uid:", 10, rights_user());
	host->caught_signals = status_number(status, "SigCgt:", 16, 0);
	host->start_ticks = read_start_ticks(host);
	host->root = openat(host->proc, "root", O_PATH | O_CLOEXEC);
	if (host->root < 0) {
		host->root = open("/", O_PATH | O_CLOEXEC);
		host->own_pid = pid;
	}
	host->tmp = guarded_find(host->root, "/tmp");
}

bool host_is_gone(const struct host *host)
{
	return faccessat(host->proc, "stat", F_OK, 0) != 0;
}

bool host_runs(const struct host *host, const char *prefix)
{
	char path[PATH_MAX] = "";

	return readlinkat(host->proc, "exe", path, sizeof(path) - 1) > 0 &&
	       g_str_has_prefix(basename(path), prefix);
}

void host_close(struct host *host)
{
	file_close(&host->proc);
	file_close(&host->root);
	file_close(&host->tmp);
}
