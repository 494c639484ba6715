/* What `compare` and `bench` share: the options that shape a comparison, and making it. */
#pragma once

#include "cli/command.h"
#include "cli/inputs.h"
#include "compare/gate.h"
#include "show/comparison.h"

struct judging {
	struct {
		const char *by, *format, *limit, *confidence, *margin, *fail_if_slower;
	} typed;
	char **commands; /* as typed, for each version, if the caller ran them; else NULL */
	struct comparing how;
	enum comparison_format format;
	unsigned limit;
	struct gate gate;
	bool too_slow; /* the error is the gate's finding */
};

void judging_free(struct judging *judging);
typedef struct judging judging_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(judging_t, judging_free)

void judging_add_options(struct judging *judging, struct options *options);
/* Only those that decide verdicts. The runs of a bench remember the ones that it was given. */
void judging_add_standards(struct judging *judging, struct options *options);
/* Call once the options are parsed. Adds what they need to `demands`. */
bool judging_check(struct judging *judging, struct demands *demands, GError **error);

/*
 * `versions` has NULL-ended lists of files, the base's first. Opens them, and prints how each later
 * version compares with the base. Fails too if one is slower than --fail-if-slower allows.
 */
bool judging_run(struct judging *judging, struct inputs *inputs, const GStrv *versions,
		 unsigned count, GError **error);

/* The comparisons alone. They refer to `inputs`, and `needs` is as for inputs_open. */
GPtrArray *judging_compare(const struct judging *judging, struct inputs *inputs,
			   const GStrv *versions, unsigned count, unsigned needs, GError **error);
/* The same, of files that `inputs` has open. */
GPtrArray *judging_compare_open(const struct judging *judging, const struct inputs *inputs,
				const GStrv *versions, unsigned count, GError **error);

/* Looks at the runs so far, printing nothing. Sets *settled if no more are needed. */
bool judging_look(const struct judging *judging, const struct inputs *inputs, const GStrv *versions,
		  unsigned count, bool *settled, GError **error);

/*
 * Returns the exit status for *error, and gives it that code. Behind a gate, ERROR_FAILED means a
 * regression and nothing else. Without one, it is any failure.
 */
int judging_status(const struct judging *judging, GError **error);
