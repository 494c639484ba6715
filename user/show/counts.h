/* Prints what `sepctl stat` counted: one table, or one for each interval. */
#pragma once

#include "count/counts.h"
#include "show/text/format.h"

struct count_printer {
	enum format format;
	FILE *out;
	const char *subject, *source;
	const char *separator; /* if not NULL, text is the fields of `perf stat -x` */
	bool by_interval, repeated;

	bool begun;
	json_t *rows, *metrics; /* JSON is one object, so it waits for the end */
	double seconds;
	unsigned runs;
};

/* `time` is the end of the interval, in seconds since the start. */
void counts_print(struct count_printer *printer, const struct count_table *table, double time);
/* Prints the rest, if anything was printed, and frees. */
void counts_finish(struct count_printer *printer, const GPtrArray *notes);
