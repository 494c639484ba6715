#include "store/recording.h"

#include <string.h>

#include "store/storage.h"

void names_init(struct names *names)
{
	struct recording holder = { 0 };

	schema_init_tables(&holder, WITH_NAMES);
	*names = holder.names;
}

void names_free(struct names *names)
{
	schema_free_tables(&(struct recording){ .names = *names }, WITH_NAMES);
	*names = (struct names){ 0 };
}

void recording_free(struct recording *recording)
{
	if (!recording)
		return;
	schema_free_tables(recording, WHILE_SAMPLING);
	schema_free_tables(recording, WITH_NAMES);
	side_files_free(&recording->side_files);
	pool_free(&recording->strings);
	run_info_free(&recording->info);
	storage_free(recording->storage);
	g_free(recording->path);
	g_free(recording);
}

bool recording_scan(const struct recording *recording, sample_visitor *visit, void *context,
		    GError **error)
{
	return storage_scan(recording->storage, recording, visit, context, error);
}

bool recording_scan_totals(const struct recording *recording, sample_visitor *visit, void *context,
			   GError **error)
{
	const struct storage *storage = recording->storage;

	if (!storage->has_totals)
		return recording_scan(recording, visit, context, error);
	if (storage->totals.count)
		visit(context, storage->totals.items, storage->totals.count);
	if (storage->pending.count)
		visit(context, storage->pending.items, storage->pending.count);
	return true;
}

static void sum_by_point(void *context, const struct sample *samples, size_t count)
{
	struct point_sum *sums = context;

	for (const struct sample *sample = samples; sample < samples + count; sample++) {
		sums[sample->point].count += sample->count;
		sums[sample->point].weight += sample->weight;
	}
}

struct point_sum *recording_point_sums(const struct recording *recording, GError **error)
{
	g_autofree struct point_sum *sums = g_new0(struct point_sum, recording->points.count);

	return recording_scan_totals(recording, sum_by_point, sums, error) ? g_steal_pointer(&sums)
									   : NULL;
}

bool recording_is_replaced(const struct recording *recording, const struct location *location)
{
	for_each(code, &recording->replaced_code)
		if (code->module == location->module && location->offset >= code->start &&
		    location->offset < code->end)
			return true;
	return false;
}

bool counts_all_branches(const char *event)
{
	static const char *const names[] = { "branches", "branch-instructions",
					     "br_inst_retired.all_branches", "ex_ret_brn" };
	size_t length = strcspn(event, ":");

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (strlen(names[i]) == length && !g_ascii_strncasecmp(event, names[i], length))
			return true;
	return false;
}
