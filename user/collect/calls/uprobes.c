#include "collect/calls/uprobes.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "machine/tracepoint.h"
#include "system/file.h"
#include "system/rights.h"

/* The event is named after the collector's pid namespace and pid. */
#define GROUP "sepctl"

static char *event_name(void)
{
	struct stat namespace = { 0 };

	stat("/proc/self/ns/pid", &namespace);
	return g_strdup_printf("calls_%ju_%d", (uintmax_t) namespace.st_ino, getpid());
}

static void remove_event(const struct uprobes *probes, const char *name)
{
	dprintf(probes->definitions, "-:" GROUP "/%s\n", name);
}

/* A collector that was killed leaves its definition behind, idle but holding the files. */
static void remove_orphans(const struct uprobes *probes)
{
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/events/" GROUP, probes->tracefs);
	g_autofree char *ours = event_name();
	g_autoptr(GDir) events = g_dir_open(path, 0, NULL);
	size_t prefix = strrchr(ours, '_') + 1 - ours;
	const char *name;

	while (events && (name = g_dir_read_name(events)))
		if (!strncmp(name, ours, prefix) &&
		    (!strcmp(name, ours) || (kill(atoi(name + prefix), 0) && errno == ESRCH)))
			remove_event(probes, name);
}

bool uprobes_open(struct uprobes *probes, GError **error)
{
	AS_ROOT;

	*probes = UPROBES_CLOSED;
	probes->tracefs = tracefs_mount();
	if (probes->tracefs < 0 && errno == EPERM)
		return fail(error,
			    "only root may set the probes that count calls. Run this under sudo");
	if (probes->tracefs >= 0)
		probes->definitions =
			openat(probes->tracefs, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
	if (probes->definitions < 0)
		return fail_errno(
			error,
			"counting calls needs a kernel with CONFIG_UPROBE_EVENTS that is not locked down");
	remove_orphans(probes);
	return true;
}

void uprobes_close(struct uprobes *probes)
{
	g_autofree char *name = event_name();

	if (probes->definitions >= 0)
		remove_event(probes, name);
	file_close(&probes->definitions);
	file_close(&probes->tracefs);
}

bool uprobes_add(struct uprobes *probes, int file, uint64_t offset)
{
	g_autofree char *name = event_name();
	AS_ROOT;

	return dprintf(probes->definitions, "p:" GROUP "/%s /proc/self/fd/%d:0x%" PRIx64 "\n", name,
		       file, offset) > 0;
}

uint64_t uprobes_tracepoint(const struct uprobes *probes)
{
	g_autofree char *name = event_name();
	g_autofree char *path =
		g_strdup_printf("/proc/self/fd/%d/events/" GROUP "/%s/id", probes->tracefs, name);
	AS_ROOT;

	return file_number(path, 0);
}
