#include "system/cpus.h"

#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "system/file.h"

uint32_t cpus_next(const struct cpus *cpus, uint32_t cpu)
{
	for (; cpu < MOST_CPUS; cpu = (cpu | 63) + 1) {
		uint64_t rest = cpus->bits[cpu / 64] >> cpu % 64;

		if (rest)
			return cpu + __builtin_ctzll(rest);
	}
	return MOST_CPUS;
}

uint32_t cpus_count(const struct cpus *cpus)
{
	uint32_t count = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(cpus->bits); i++)
		count += __builtin_popcountll(cpus->bits[i]);
	return count;
}

bool cpus_parse(struct cpus *cpus, const char *list, GError **error)
{
	g_auto(GStrv) ranges = text_split_list(list);

	*cpus = (struct cpus){ 0 };
	for (char **range = ranges; *range; range++) {
		g_auto(GStrv) ends = g_strsplit(*range, "-", 2);
		uint64_t first, last;

		if (!text_to_number(ends[0], "a CPU", 0, MOST_CPUS - 1, &first, error) ||
		    !text_to_number(ends[!!ends[1]], "the end of a CPU range", first, MOST_CPUS - 1,
				    &last, error))
			return false;
		while (first <= last)
			cpus_add(cpus, first++);
	}
	return *ranges || fail_usage(error, "the CPU list is empty; give one such as 0-3,8");
}

void cpus_online(struct cpus *cpus)
{
	g_autofree char *list = file_text("/sys/devices/system/cpu/online");

	if (list && cpus_parse(cpus, list, NULL))
		return;
	/* A container may have no /sys. */
	*cpus = (struct cpus){ 0 };
	for (long cpu = MIN(sysconf(_SC_NPROCESSORS_ONLN), MOST_CPUS); cpu-- > 0;)
		cpus_add(cpus, cpu);
}
