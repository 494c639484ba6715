/*
 * The tool's handle on the module: load it, open it, claim the PMU, send commands, close. Sampling
 * is built on this in sampler.c; counting needs only driver_command and driver_control.
 */
#pragma once

#include <sep/ring.h>

#include "base/error.h"
#include "collect/plan.h"
#include "machine/settings.h"

typedef ARRAY(struct sep_assignment) assignment_list;

struct driver {
	int device;
	uint32_t cpu_count; /* possible CPUs */
	ARRAY(struct sep_core_type) core_types; /* at least one */

	struct nl_sock *socket;
	int family;
	struct saved_settings *watchdog;
	bool claimed;
	uint8_t *controls;
};

/* False where the kernel drives no PMU, so that neither sampler has one. */
bool driver_kernel_found_pmu(void);

/*
 * Loads the module if need be, and finds out what the PMU has. Errors complete the sentence "The
 * driver cannot be used: ...", in one line that ends with the remedy.
 */
struct driver *driver_open(GError **error);
/* Hands back the PMU, and then the NMI watchdog. Takes NULL. */
void driver_close(struct driver *driver);
typedef struct driver driver_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(driver_t, driver_close)

/* Fails if others could use the counters unseen: KVM's guests, or perf unless the plan insists. */
bool driver_check_sole_use(const struct driver *driver, const struct plan *plan, GError **error);

/* A configuration for counting on the plan's CPUs, and one for sampling there. */
struct sep_config driver_default_config(const struct plan *plan);
bool driver_sampling_config(const struct driver *driver, const struct plan *plan,
			    struct sep_config *config, GError **error);

/*
 * Gives each hardware event a counter on every core type that has it. An assignment's `event` is
 * the position in `events`, or lies beyond them for a companion that only has to count. Those with
 * no period get `frequency`; if that is 0, all only count.
 */
bool driver_assign(const struct driver *driver, const event_list *events, uint32_t frequency,
		   assignment_list *assignments, GError **error);

/*
 * A full PEBS buffer drops records unseen, and IBS stands still until it is served. So a precise
 * event gets a twin, which only counts, if a counter is spare. This is its number; or the event's
 * own, in a list too long for twins.
 */
static inline uint32_t driver_twin_of(const event_list *events, uint32_t position)
{
	enum { MOST_TWINS = SEP_MAX_EVENTS / 4 };

	return events->count <= MOST_TWINS ? SEP_MAX_EVENTS - MOST_TWINS + position : position;
}

/* Turns the watchdog off and claims the PMU, paused. Once for each handle. */
bool driver_claim(struct driver *driver, const struct sep_config *config,
		  const assignment_list *assignments, GError **error);

/* SEP_CMD_FLUSH; or SEP_CMD_RESUME, PAUSE or SYNC, which bring the totals up to date. */
bool driver_command(struct driver *driver, enum sep_command command, GError **error);

/* A CPU's totals and the state of its ring. All zeros for a CPU that has not taken part. */
static inline struct sep_ring_control *driver_control(const struct driver *driver, uint32_t cpu)
{
	return (void *)(driver->controls + (size_t)cpu * SEP_CONTROL_BYTES);
}

/* Its position in processor_here()->types. */
unsigned driver_type_position(const struct sep_core_type *type);
