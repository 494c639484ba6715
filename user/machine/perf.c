#include "machine/perf.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "system/file.h"
#include "system/tracefs.h"

#define DEVICES "/sys/bus/event_source/devices/"

struct perf_event_attr perf_attributes(uint32_t type, uint64_t config)
{
	return (struct perf_event_attr){
		.type = type,
		.size = sizeof(struct perf_event_attr),
		.config = config,
		.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.disabled = true,
		.sample_id_all = true,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
	};
}

int perf_open_in_group(struct perf_event_attr *attr, pid_t tid, int cpu, int leader)
{
	return syscall(SYS_perf_event_open, attr, tid, cpu, leader, PERF_FLAG_FD_CLOEXEC);
}

int perf_open_for_cgroup(struct perf_event_attr *attr, int directory, int cpu, int leader)
{
	return syscall(SYS_perf_event_open, attr, directory, cpu, leader,
		       PERF_FLAG_FD_CLOEXEC | PERF_FLAG_PID_CGROUP);
}

int perf_open(struct perf_event_attr *attr, pid_t tid, int cpu)
{
	return perf_open_in_group(attr, tid, cpu, -1);
}

static bool permitted(pid_t tid, int cpu, bool kernel)
{
	struct perf_event_attr attr = perf_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);

	attr.exclude_kernel = !kernel;

	AUTO_CLOSE int fd = perf_open(&attr, tid, cpu);

	return fd >= 0;
}

const char *perf_rights_remedy(void)
{
	return getuid() ? "Run under sudo" : "Grant this container or service CAP_PERFMON";
}

const char *perf_shortage(int code)
{
	if (code == EMFILE)
		return "too many files are open; raise the hard limit, `ulimit -Hn`";
	if (code == ENFILE)
		return "too many files are open on this machine; raise fs.file-max";
	if (code == ENOMEM)
		return "no locked memory is left for buffers; raise `ulimit -l` or kernel.perf_event_mlock_kb";
	return NULL;
}

bool perf_rights_find(struct perf_rights *rights, GError **error)
{
	rights->per_cpu = permitted(-1, sched_getcpu(), true);
	rights->kernel = rights->per_cpu || permitted(0, -1, true);
	if (rights->kernel || permitted(0, -1, false))
		return true;

	int cause = errno;
	int paranoid = file_number("/proc/sys/kernel/perf_event_paranoid", 0);

	if (perf_shortage(cause))
		return fail(error, "cannot use perf_event: %s", perf_shortage(cause));
	if (paranoid > 2 && getuid())
		return fail(
			error,
			"kernel.perf_event_paranoid is %d, which lets only root profile.\nRun this under sudo, or allow it for your own programs: sudo sysctl kernel.perf_event_paranoid=2",
			paranoid);
	return fail(
		error,
		"this kernel or container refuses perf_event_open (%s).\nIn a container, grant CAP_PERFMON, and allow the call in its seccomp profile.",
		g_strerror(cause));
}

bool perf_has_ibs(void)
{
	return g_file_test(DEVICES "ibs_op", G_FILE_TEST_EXISTS);
}

bool perf_offers_precision(void)
{
	return perf_has_ibs() || file_number(DEVICES "cpu/caps/max_precise", 0) >= PRECISE_EXACT ||
	       file_number(DEVICES "cpu_core/caps/max_precise", 0) >= PRECISE_EXACT;
}

uint64_t perf_highest_rate(void)
{
	return MAX(file_number("/proc/sys/kernel/perf_event_max_sample_rate", SECOND), 1);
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
	g_autofree char *format = tracefs_text("events/%s/format", name);
	g_autofree char *label = g_strdup_printf(" %s;\toffset:", field);
	uint64_t position;

	if (!number_after(format, "\nID: ", id) || !number_after(format, label, &position))
		return false;
	*offset = position;
	return true;
}
