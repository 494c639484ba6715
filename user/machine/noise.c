#include "machine/noise.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/stat.h>
#include <unistd.h>

#include "system/file.h"

#define CPU_DIRECTORY "/sys/devices/system/cpu"

/* States that take longer than this to leave, in microseconds, also empty the core's caches. */
enum { DEEP_IDLE_LATENCY = 20 };
enum { PAGE = 4096, LARGEST_REREAD = 256 << 20 };

const struct noise_source noise_sources[NOISE_COUNT] = {
	[NOISE_GOVERNOR] = { "governor", "governor", "the clock speed follows the recent load" },
	[NOISE_TURBO] = { "turbo", "turbo", "the clock speed follows heat and other cores' work" },
	[NOISE_IDLE] = { "deep_idle", "deep C-states", "a core wakes slowly, with cold caches" },
	[NOISE_ASLR] = { "aslr", "ASLR",
			 "every run gets the same layout, so a lucky one looks like a gain" },
	[NOISE_NUMA] = { "numa_balancing", "NUMA balancing",
			 "the kernel unmaps and moves pages during a run" },
};

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(glob_t, globfree)

static void find_for_cpus(int cpu, const char *pattern, glob_t *found)
{
	g_autofree char *path = cpu == EVERY_CPU
					? g_strdup_printf(CPU_DIRECTORY "/cpu[0-9]*/%s", pattern)
					: g_strdup_printf(CPU_DIRECTORY "/cpu%d/%s", cpu, pattern);

	glob(path, 0, NULL, found);
}

static void want(setting_list *changes, const char *path, const char *value)
{
	if (changes)
		setting_list_add(changes, path, value);
}

static char *governor_state(int cpu, setting_list *changes)
{
	g_auto(glob_t) found = { 0 };
	char *state = NULL;

	find_for_cpus(cpu, "cpufreq/scaling_governor", &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		g_autofree char *governor = file_text("%s", found.gl_pathv[i]);
		bool noisy = governor && strcmp(governor, "performance");

		if (noisy)
			want(changes, found.gl_pathv[i], "performance");
		if (noisy || !state) {
			g_free(state);
			state = g_steal_pointer(&governor);
		}
	}
	return state;
}

static char *idle_state(int cpu, setting_list *changes)
{
	g_auto(glob_t) found = { 0 };
	bool deep = false;

	find_for_cpus(cpu, "cpuidle/state[0-9]*", &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		g_autofree char *latency = g_build_filename(found.gl_pathv[i], "latency", NULL);
		g_autofree char *disable = g_build_filename(found.gl_pathv[i], "disable", NULL);

		if (file_number(latency, 0) > DEEP_IDLE_LATENCY && !file_number(disable, 1)) {
			want(changes, disable, "1");
			deep = true;
		}
	}
	return found.gl_pathc ? g_strdup(deep ? "on" : "off") : NULL;
}

/* A file that is zero or not. `quiet` is what to write if it is on the wrong side. */
static char *switch_state(const char *path, bool inverted, const char *quiet, setting_list *changes)
{
	int64_t value = file_number(path, -1);

	if (value < 0)
		return NULL;
	if ((value == 0) != (*quiet == '0'))
		want(changes, path, quiet);
	return g_strdup((value != 0) != inverted ? "on" : "off");
}

static char *aslr_state(setting_list *changes)
{
	char *state = switch_state("/proc/sys/kernel/randomize_va_space", false, "2", changes);

	/* setarch -R and debuggers turn it off for a process and all its descendants. */
	if (personality(0xffffffff) & ADDR_NO_RANDOMIZE) {
		g_free(state);
		return g_strdup("off");
	}
	return state;
}

char *noise_state(enum noise noise, int cpu, setting_list *changes)
{
	switch (noise) {
	case NOISE_GOVERNOR:
		return governor_state(cpu, changes);
	case NOISE_TURBO:
		return switch_state(CPU_DIRECTORY "/intel_pstate/no_turbo", true, "1", changes)
			       ?: switch_state(CPU_DIRECTORY "/cpufreq/boost", false, "0", changes);
	case NOISE_IDLE:
		return idle_state(cpu, changes);
	case NOISE_ASLR:
		return aslr_state(changes);
	default:
		return switch_state("/proc/sys/kernel/numa_balancing", false, "0", changes);
	}
}

bool noise_quieten(struct saved_settings **saved, GError **error)
{
	g_auto(setting_list) changes = { 0 };

	for (enum noise noise = 0; noise < NOISE_COUNT; noise++)
		g_free(noise_state(noise, EVERY_CPU, &changes));
	/* The quiet may be another sepctl's, and end with it: root takes the lock in any case. */
	bool needed = changes.count || geteuid() == 0;

	*saved = needed ? settings_change("quiet-machine", &changes, error) : NULL;
	return *saved || !needed;
}

/*
 * ASLR leaves a file's cached pages where they are in physical memory, and so in the caches.
 * Dropping them moves them; reading them again keeps the disk out of the run.
 */
static void reread(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;
	char block[1 << 16];

	if (fstat(fd, &status) || !S_ISREG(status.st_mode) || status.st_size > LARGEST_REREAD)
		return;
	/* Pages that a linker has just written cannot be dropped. */
	fdatasync(fd);
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	while (read(fd, block, sizeof(block)) > 0)
		continue;
}

void noise_refresh_layout(const char *program)
{
	/* The environment lies above the stack, so its size moves every frame. */
	g_autofree char *padding = g_strnfill(g_random_int_range(0, PAGE), 'x');

	g_setenv("SEP_PADDING", padding, TRUE);
	personality(personality(0xffffffff) & ~ADDR_NO_RANDOMIZE);
	if (program)
		reread(program);
}
