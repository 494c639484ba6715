#include "doctor/checkup.h"

#include <string.h>

#include "base/clock.h"
#include "machine/load.h"
#include "machine/noise.h"
#include "system/cpus.h"
#include "system/file.h"

#define WATCHED (250 * MILLISECOND)
#define NOISY_LOAD 0.25 /* CPUs */
#define NOISY_STEAL 0.05

static void check_load(finding_list *findings)
{
	cpu_times times = { 0 };
	double busy = 0, stolen = 0;
	uint64_t start = clock_now();
	struct cpus online;

	load_begin(&times);
	g_usleep(WATCHED / MICROSECOND);
	load_end(&times);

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
