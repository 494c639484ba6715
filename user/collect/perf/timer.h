/* The period of a timer event, and the time that each of its samples stands for. */
#pragma once

#include "collect/perf/set.h"

struct timer {
	uint32_t stream;
	uint64_t asked, mean; /* the mean period is longer where the machine cannot keep up */
	uint64_t shortest; /* that the kernel does not throttle */
	bool redrawn; /* as it runs, so that it cannot lock on to a periodic program */
	bool fast; /* enough to miss periods */
	double deviation;
	uint64_t period, earlier_period, drawn_at;
	uint64_t hold; /* how long until the next redraw */

	/* Only of a fast timer that samples both modes. */
	uint64_t resumed_at;
	ARRAY(uint64_t) seen_at; /* each CPU's last sample or switch */
	int64_t *owed; /* time that has no sample yet, by a hash of the thread */
};

/* Fits `attr` to the timer, which needs its `stream`, `asked` and `redrawn`. */
void timer_init(struct timer *timer, struct perf_event_attr *attr,
		const struct collection *collection);
void timer_free(struct timer *timer);

void timer_redraw_if_due(struct timer *timer, struct perf_set *set);
/* The kernel lowers its limit on the rate by itself, when interrupts take long. */
void timer_heed_limit(struct timer *timer);

/* Each takes the records of one CPU in order. */
uint64_t timer_weigh(struct timer *timer, const struct record *sample);
void timer_see_switch(struct timer *timer, struct perf_event_header header,
		      const struct record *record);

/* Says so if the rate is well below what was asked for. */
void timer_account(const struct timer *timer, struct recording *recording);

/* Says that kernel.perf_event_max_sample_rate lowered the rate. */
void note_highest_rate(struct recording *recording);
