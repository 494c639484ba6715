/* Metrics in reports.  `keys` is as for metric_table_read. */
#pragma once

#include "analyse/metrics.h"
#include "show/text/format.h"
#include "show/text/grid.h"

/* Every metric that is shown, or NULL if none is. The caller frees it. */
char *readings_text(const struct reading *readings);
/* A sentence for each bad value. `where` may be NULL. Returns how many. */
unsigned readings_print_meanings(const struct reading *readings, const char *where, FILE *out);

void metrics_add_headings(struct grid *grid, const struct metric_table *table);
void metrics_add_cells(struct grid *grid, struct metric_table *table, uint32_t row, unsigned keys);

/* The row's metrics, as fields. JSON also says what the bad ones mean. */
void metrics_write(struct row_writer *writer, struct metric_table *table, uint32_t row,
		   unsigned keys);
