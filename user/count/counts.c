#include "count/counts.h"

#include <math.h>

#include "analyse/statistics.h"
#include "base/clock.h"

/* Times are read one after another, so they differ a little even without multiplexing. */
#define NEARLY_ALL 0.995

static void series_add(struct series *series, double value)
{
	series->sum += value;
	series->squares += value * value;
	series->runs++;
}

double series_mean(const struct series *series)
{
	return series->runs ? series->sum / series->runs : NAN;
}

double series_error(const struct series *series)
{
	return estimate_from_sums(series->sum, series->squares, series->runs).error;
}

double series_reach(const struct series *series)
{
	return estimate_reach(estimate_from_sums(series->sum, series->squares, series->runs), 0.05);
}

static uint32_t part_number(const struct count_table *table, uint32_t cpu)
{
	if (table->split == SPLIT_BY_CORE)
		return processor_type_of(processor_here(), cpu);
	return table->split == SPLIT_BY_CPU ? cpu : 0;
}

static void add_part(struct count_table *table, uint32_t number)
{
	for_each(part, &table->parts)
		if (part->number == number)
			return;
	array_push(&table->parts,
		   (struct count_part){ number, g_new0(struct count_row, table->events->count) });
}

/* Each CPU is scaled by its own share. One that had no counter is taken to be like the rest. */
static void add_event(const struct count_table *table, struct count_part *part, uint32_t event,
		      const struct counting *counting, const struct count *before)
{
	struct count_row *row = &part->rows[event];
	double sum = 0, enabled = 0, covered = 0;
	bool present = false;

	for (uint32_t position = 0; position < counting->cpus.count; position++) {
		struct count count = *counting_at(counting, position, event);
		struct count earlier =
			before ? before[(size_t)position * table->events->count + event]
			       : (struct count){ 0 };

		if (!count.present ||
		    part_number(table, counting->cpus.items[position]) != part->number)
			continue;
		count.value -= MIN(earlier.value, count.value);
		count.running -= MIN(earlier.running, count.running);
		count.enabled -= MIN(earlier.enabled, count.enabled);
		if (count.running >= NEARLY_ALL * count.enabled)
			count.enabled = count.running;
		sum += count.running ? count.value * ((double)count.enabled / count.running) : 0;
		covered += count.running ? count.enabled : 0;
		enabled += count.enabled;
		row->running += count.running;
		row->enabled += count.enabled;
		row->present = present = true;
	}
	if (present && (covered || !enabled))
		series_add(&row->count, (covered ? sum * (enabled / covered) : 0) *
						(table->events->items[event].scale ?: 1));
}

void count_table_add(struct count_table *table, const struct counting *counting,
		     const struct count *before, uint64_t duration)
{
	for_each(cpu, &counting->cpus)
		add_part(table, part_number(table, *cpu));
	for_each(part, &table->parts)
		for (uint32_t event = 0; event < table->events->count; event++)
			add_event(table, part, event, counting, before);
	series_add(&table->seconds, (double)duration / SECOND);
}

void count_table_clear(struct count_table *table)
{
	for_each(part, &table->parts)
		g_free(part->rows);
	array_free(&table->parts);
	table->seconds = (struct series){ 0 };
}

double count_row_share(const struct count_row *row)
{
	return row->enabled ? (double)row->running / row->enabled : 1;
}

void count_part_evaluate(const struct count_table *table, const struct count_part *part,
			 struct reading *readings)
{
	term_list terms = { 0 };

	for_each(event, table->events) {
		const struct series *count = &part->rows[event - table->events->items].count;

		/* An event that some of the part's cores lack cannot be set against the others. */
		if (count->runs && !(event->lacking && table->split == SPLIT_NONE))
			array_push(&terms,
				   (struct term){ term_name_of(event->name), series_mean(count) });
	}
	metrics_evaluate(&terms, readings);
	array_free(&terms);
}
