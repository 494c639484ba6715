#include "machine/tracepoint.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>

#include "system/file.h"
#include "system/rights.h"

int tracefs_mount(void)
{
	AUTO_CLOSE int context = fsopen("tracefs", FSOPEN_CLOEXEC);

	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		return -1;
	return fsmount(context, FSMOUNT_CLOEXEC, 0);
}

static char *read_format(const char *name)
{
	AS_ROOT;
	char *format = file_text("/sys/kernel/tracing/events/%s/format", name);

	if (format)
		return format;

	AUTO_CLOSE int root = tracefs_mount();

	return root < 0 ? NULL : file_text("/proc/self/fd/%d/events/%s/format", root, name);
}

static bool number_after(const char *text, const char *label, uint64_t *number)
{
	const char *at = text ? strstr(text, label) : NULL;

	if (at)
		*number = g_ascii_strtoull(at + strlen(label), NULL, 10);
	return at;
}

bool tracepoint_find(const char *name, const char *field, uint64_t *id, uint32_t *offset)
{
	g_autofree char *format = read_format(name);
	g_autofree char *label = g_strdup_printf(" %s;\toffset:", field);
	uint64_t position;

	if (!number_after(format, "\nID: ", id) || !number_after(format, label, &position))
		return false;
	*offset = position;
	return true;
}
