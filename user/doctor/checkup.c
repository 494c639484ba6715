#include "doctor/checkup.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "events/processor.h"
#include "machine/installed_module.h"
#include "machine/load.h"
#include "machine/noise.h"
#include "machine/perf.h"
#include "machine/running_kernel.h"
#include "system/file.h"
#include "system/rights.h"

#define SECURE_BOOT "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
#define DKMS_KEY "/var/lib/dkms/mok.pub"
#define INSTALL_DRIVER "sudo make install-driver  # in sep's source directory"

struct driver {
	bool loaded, installed, has_signature;
};

static bool exists(const char *path)
{
	return g_file_test(path, G_FILE_TEST_EXISTS);
}

/* Asks the kernel, since capabilities, sysctls and seccomp all have a say. Returns an errno. */
static int try_event(uint32_t type, bool whole_machine)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
					.type = type,
					.disabled = true,
					.exclude_kernel = !whole_machine,
					.exclude_hv = !whole_machine };
	AUTO_CLOSE int fd =
		perf_open(&attr, whole_machine ? -1 : 0, whole_machine ? sched_getcpu() : -1);

	return fd < 0 ? errno : 0;
}

static void check_rights(finding_list *findings)
{
	int paranoid = file_number("/proc/sys/kernel/perf_event_paranoid", 0);
	const char *fix = "sudo sysctl kernel.perf_event_paranoid=0  # or run sepctl under sudo";
	int refusal = try_event(PERF_TYPE_SOFTWARE, false);

	if (!try_event(PERF_TYPE_SOFTWARE, true))
		finding_add(findings, "rights", HEALTH_GOOD, NULL,
			    "you may sample every process and the kernel");
	else if (!refusal)
		finding_add(
			findings, "rights", HEALTH_WARNING, fix,
			"you may sample only your own processes, and not through the driver (perf_event_paranoid is %d)",
			paranoid);
	else if (refusal == EACCES && paranoid > 2)
		finding_add(findings, "rights", HEALTH_PROBLEM, fix,
			    "you may sample nothing (perf_event_paranoid is %d)", paranoid);
	else
		finding_add(findings, "rights", HEALTH_PROBLEM,
			    "docker run --cap-add PERFMON ...  # if this is a container",
			    "perf_event_open is refused: %s", g_strerror(refusal));
}

static void check_kernel_names(finding_list *findings)
{
	if (running_kernel_base(NULL))
		finding_add(findings, "kernel names", HEALTH_GOOD, NULL, "readable");
	else
		finding_add(
			findings, "kernel names", HEALTH_WARNING,
			"sudo sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=0",
			"/proc/kallsyms hides its addresses, so kernel functions have no names");
}

static bool check_pmu(finding_list *findings)
{
	bool present = exists("/sys/bus/event_source/devices/cpu") ||
		       exists("/sys/bus/event_source/devices/cpu_core");

	if (present)
		finding_add(findings, "PMU", HEALTH_GOOD, NULL, "present");
	else if (processor_here()->is_virtual)
		finding_add(
			findings, "PMU", HEALTH_WARNING,
			"qemu-system-x86_64 -cpu host,pmu=on ...  # or rent a bare-metal instance",
			"this virtual machine has none, so samples come from a timer and hardware events cannot be had");
	else
		finding_add(
			findings, "PMU", HEALTH_WARNING,
			"sudo dmesg | grep -i 'performance events'  # says why",
			"the kernel found none, so samples come from a timer and hardware events cannot be had");
	return present;
}

/* Lists the other processes that have `target` open, as "name (pid)"; or NULL. */
static char *find_holders(const char *target)
{
	AS_ROOT;
	glob_t found = { 0 };
	brief_list holders = { 0 };
	int last = 0;

	glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		int pid = (int)g_ascii_strtoll(found.gl_pathv[i] + strlen("/proc/"), NULL, 10);
		g_autofree char *link = g_file_read_link(found.gl_pathv[i], NULL);

		if (pid == last || pid == getpid() || g_strcmp0(link, target))
			continue;
		last = pid;

		g_autofree char *name = file_text("/proc/%d/comm", pid);
		g_autofree char *holder = g_strdup_printf("%s (%d)", name ?: "?", pid);

		brief_list_add(&holders, holder);
	}
	globfree(&found);
	return brief_list_finish(&holders);
}

static void check_holders(finding_list *findings)
{
	g_autofree char *collectors = find_holders("/dev/sep");
	g_autofree char *perf_users = find_holders("anon_inode:[perf_event]");
	const char *topic = "PMU users";

	if (collectors)
		finding_add(findings, topic, HEALTH_WARNING, "sudo sepctl stop",
			    "a collection is running in %s", collectors);
	else if (try_event(PERF_TYPE_HARDWARE, false) == EBUSY)
		finding_add(
			findings, topic, HEALTH_WARNING, "lsmod  # then rmmod that driver",
			"a kernel driver, such as another profiler's, has reserved the counters");
	else if (perf_users)
		finding_add(findings, topic, HEALTH_WARNING, "kill PID",
			    "perf events are open in %s; hardware ones keep the driver out",
			    perf_users);
	else if (file_number("/proc/sys/kernel/nmi_watchdog", 0))
		finding_add(
			findings, topic, HEALTH_GOOD, NULL,
			"only the NMI watchdog, which sepctl turns off while the driver samples");
	else
		finding_add(findings, topic, HEALTH_GOOD, NULL, "none%s",
			    geteuid() ? " among your own processes" : "");
}

static void check_driver(finding_list *findings, const struct driver *driver, enum health if_absent)
{
	if (driver->loaded && !exists("/dev/sep"))
		finding_add(findings, "driver", HEALTH_WARNING,
			    "docker run --device /dev/sep ...  # if this is a container",
			    "loaded, but /dev/sep is missing");
	else if (driver->loaded && access("/dev/sep", R_OK | W_OK))
		finding_add(findings, "driver", HEALTH_WARNING, "sudo sepctl ...",
			    "loaded, but you may not open /dev/sep");
	else if (driver->loaded)
		finding_add(findings, "driver", HEALTH_GOOD, NULL, "loaded");
	else if (driver->installed)
		finding_add(findings, "driver", HEALTH_GOOD, NULL,
			    "installed; sepctl loads it when run as root");
	else
		finding_add(findings, "driver", if_absent, INSTALL_DRIVER,
			    "not installed for this kernel, so samples come through perf_event");
}

static void check_dkms(finding_list *findings, enum health if_absent)
{
	struct utsname system;

	uname(&system);

	g_autofree char *headers = g_strdup_printf("/lib/modules/%s/build", system.release);
	g_autofree char *built =
		g_strdup_printf("/var/lib/dkms/sep/kernel-%s-%s", system.release, system.machine);

	if (exists(built))
		finding_add(findings, "DKMS", HEALTH_GOOD, NULL, "has built the driver for %s",
			    system.release);
	else if (!exists("/var/lib/dkms") || !exists(headers))
		finding_add(findings, "DKMS", if_absent,
			    "sudo apt-get install dkms linux-headers-$(uname -r)", "%s",
			    exists("/var/lib/dkms") ? "has no headers for this kernel"
						    : "not installed");
	else if (exists("/var/lib/dkms/sep"))
		finding_add(findings, "DKMS", if_absent, "sudo dkms autoinstall",
			    "has not built the driver for %s", system.release);
	else
		finding_add(findings, "DKMS", if_absent, INSTALL_DRIVER,
			    "does not have the driver, so it is not rebuilt for new kernels");
}

static bool signatures_required(void)
{
	g_autofree char *lockdown = file_text("/sys/kernel/security/lockdown");
	g_autofree char *enforced = file_text("/sys/module/module/parameters/sig_enforce");
	g_autofree char *variable = NULL;
	gsize size;

	if (!g_strcmp0(enforced, "Y"))
		return true;
	if (lockdown)
		return !strstr(lockdown, "[none]");
	/* An EFI variable's value follows four bytes of attributes. */
	return g_file_get_contents(SECURE_BOOT, &variable, &size, NULL) && size > 4 && variable[4];
}

static void check_secure_boot(finding_list *findings, const struct driver *driver,
			      enum health if_absent)
{
	const char *topic = "Secure Boot";
	const char *enrol = "sudo mokutil --import " DKMS_KEY "  # then reboot and confirm";

	if (!signatures_required())
		finding_add(findings, topic, HEALTH_GOOD, NULL, "modules need no signature");
	else if (driver->loaded)
		finding_add(findings, topic, HEALTH_GOOD, NULL,
			    "the driver's signature is accepted");
	else if (driver->installed && !driver->has_signature)
		finding_add(findings, topic, HEALTH_WARNING,
			    INSTALL_DRIVER ", with linux-kbuild installed",
			    "only signed modules load, and the driver is not signed");
	else
		finding_add(findings, topic, if_absent, enrol,
			    "only signed modules load, so DKMS's key must be enrolled once");
}

void checkup_sampling(finding_list *findings)
{
	g_autofree char *path = installed_module_path(NULL, "sep");
	struct driver driver = { .loaded = exists("/sys/module/sep"),
				 .installed = path,
				 .has_signature = installed_module_is_signed("sep") };

	check_rights(findings);
	check_kernel_names(findings);

	bool has_pmu = check_pmu(findings);
	/* Without a PMU the driver would have nothing to drive. */
	enum health if_absent = has_pmu ? HEALTH_WARNING : HEALTH_NOTE;

	if (has_pmu)
		check_holders(findings);
	check_driver(findings, &driver, if_absent);
	check_dkms(findings, if_absent);
	check_secure_boot(findings, &driver, if_absent);
}

#define WATCHED (250 * MILLISECOND)
#define NOISY_LOAD 0.25 /* CPUs */
#define NOISY_STEAL 0.05

static void check_load(finding_list *findings)
{
	cpu_times times = { 0 };
	double busy = 0, stolen = 0;
	uint64_t start = clock_now();
	struct cpus online;

	load_add(&times, -1);
	g_usleep(WATCHED / MICROSECOND);
	load_add(&times, 1);

	double elapsed = clock_now() - start;

	for_each(time, &times) {
		busy += time->busy / elapsed;
		stolen += time->stolen / elapsed;
	}
	array_free(&times);
	cpus_online(&online);

	bool loaded = busy > NOISY_LOAD, robbed = stolen > NOISY_STEAL;

	finding_add(findings, "load", loaded ? HEALTH_WARNING : HEALTH_GOOD,
		    loaded ? "ps -eo pcpu,pid,comm --sort=-pcpu | head  # then stop them" : NULL,
		    "other processes keep %.1f of %u CPUs busy", MIN(busy, cpus_count(&online)),
		    cpus_count(&online));
	finding_add(findings, "steal time", robbed ? HEALTH_WARNING : HEALTH_GOOD,
		    robbed ? "virsh vcpupin ...  # on the host, or rent dedicated cores" : NULL,
		    "a hypervisor takes %.0f%% of one CPU's time", 100 * stolen);
}

static void check_smt(finding_list *findings)
{
	if (file_number("/sys/devices/system/cpu/smt/active", 0))
		finding_add(findings, "SMT", HEALTH_WARNING,
			    "echo off | sudo tee /sys/devices/system/cpu/smt/control",
			    "on: work on a core's other thread slows this one");
	else
		finding_add(findings, "SMT", HEALTH_GOOD, NULL, "off, or hidden by a hypervisor");
}

/* One command for all CPUs: paths that differ only in the CPU's number become one pattern. */
static char *command_for(const setting_list *changes)
{
	g_autoptr(GRegex) cpu = g_regex_new("/cpu[0-9]+/", 0, 0, NULL);
	GString *command = g_string_new(NULL);

	g_string_printf(command, "echo %s | sudo tee", changes->items[0].value);
	for_each(change, changes) {
		g_autofree char *pattern =
			g_regex_replace_literal(cpu, change->path, -1, 0, "/cpu*/", 0, NULL);

		if (!strstr(command->str, pattern))
			g_string_append_printf(command, " %s", pattern);
	}
	return g_string_free(command, FALSE);
}

static void check_setting(finding_list *findings, enum noise noise)
{
	const struct noise_source *source = &noise_sources[noise];
	g_auto(setting_list) changes = { 0 };
	g_autofree char *state = noise_state(noise, EVERY_CPU, &changes);
	g_autofree char *fix = changes.count ? command_for(&changes) : NULL;

	if (!fix && noise == NOISE_ASLR && !g_strcmp0(state, "off"))
		fix = g_strdup("exit  # leave the shell that setarch -R or a debugger started");
	if (fix)
		finding_add(findings, source->title, HEALTH_WARNING, fix, "%s: %s", state,
			    source->harm);
	else if (state)
		finding_add(findings, source->title, HEALTH_GOOD, NULL, "%s", state);
	else
		finding_add(findings, source->title, HEALTH_NOTE, NULL,
			    "this kernel neither shows nor controls it");
}

void checkup_noise(finding_list *findings)
{
	check_load(findings);
	check_smt(findings);
	for (enum noise noise = 0; noise < NOISE_COUNT; noise++)
		check_setting(findings, noise);
}
