/* What the model knows and the guest does not. */
#include <string.h>

#include "pmu.h"

/* For each CPU. The statistics go on counting past these. */
enum { MAX_ENTRIES = 1 << 20, MAX_VIOLATIONS = 20 };

void log_init(struct log *log)
{
	log->overflows = g_array_new(false, false, sizeof(struct overflow));
	log->costs = g_array_new(false, false, sizeof(struct nmi_cost));
	log->programmed = g_array_new(false, false, sizeof(struct programming));
	log->profile = g_hash_table_new(NULL, NULL);
	log->violations = g_ptr_array_new_with_free_func(g_free);
}

/* The caller holds the lock. Violations stay until they have been read. */
void log_clear(struct log *log)
{
	log->statistics = (struct statistics){ 0 };
	g_array_set_size(log->overflows, 0);
	g_array_set_size(log->costs, 0);
	g_array_set_size(log->programmed, 0);
	g_hash_table_remove_all(log->profile);
	log->delivered = 0;
	memset(log->last_programmed, 0, sizeof(log->last_programmed));
}

static void append(struct log *log, GArray *entries, const void *entry)
{
	g_mutex_lock(&log->lock);
	if (entries->len < MAX_ENTRIES)
		g_array_append_vals(entries, entry, 1);
	g_mutex_unlock(&log->lock);
}

void log_overflow(struct pmu *pmu, int source, const struct retired *last, bool precise)
{
	const struct access *access = last->load.valid ? &last->load : &last->store;
	struct overflow overflow = { source, last->ip, access->valid ? access->address : 0,
				     .precise = precise };

	pmu->log.statistics.overflows++;
	append(&pmu->log, pmu->log.overflows, &overflow);
}

void log_delivery(struct pmu *pmu, uint64_t ip)
{
	struct log *log = &pmu->log;

	g_mutex_lock(&log->lock);
	for (; log->delivered < log->overflows->len; log->delivered++) {
		struct overflow *overflow =
			&g_array_index(log->overflows, struct overflow, log->delivered);

		overflow->interrupted_ip = overflow->precise ? 0 : ip;
	}
	g_mutex_unlock(&log->lock);
}

void log_cost(struct pmu *pmu, struct nmi_cost cost)
{
	append(&pmu->log, pmu->log.costs, &cost);
}

void log_handling(struct pmu *pmu, uint64_t ip, unsigned int instructions)
{
	struct log *log = &pmu->log;
	void *key = GSIZE_TO_POINTER(ip);

	g_mutex_lock(&log->lock);
	gsize before = GPOINTER_TO_SIZE(g_hash_table_lookup(log->profile, key));

	g_hash_table_insert(log->profile, key, GSIZE_TO_POINTER(before + instructions));
	g_mutex_unlock(&log->lock);
}

void log_programming(struct pmu *pmu, struct programming programming)
{
	struct programming *last = &pmu->log.last_programmed[programming.number];

	if (last->select == programming.select && last->extra == programming.extra &&
	    last->precise == programming.precise)
		return;
	*last = programming;
	append(&pmu->log, pmu->log.programmed, &programming);
}

void log_violation(struct pmu *pmu, const char *format, ...)
{
	struct log *log = &pmu->log;
	GString *text = g_string_new(NULL);
	va_list arguments;

	g_string_printf(text, "cpu %d near %#lx: ", pmu->index, pmu->vcpu.registers->ip);
	va_start(arguments, format);
	g_string_append_vprintf(text, format, arguments);
	va_end(arguments);
	g_mutex_lock(&log->lock);
	if (log->violations->len < MAX_VIOLATIONS)
		g_ptr_array_add(log->violations, g_strdup(text->str));
	g_mutex_unlock(&log->lock);
	g_string_free(text, true);
}
