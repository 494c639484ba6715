/*
 * The host's side door to the model. A request is a line, "COMMAND [ARGUMENT]". The reply is a
 * line of JSON: a list with one item for each CPU. seplab/pmu.py is the client.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pmu.h"

struct pipeline pipeline;

/* clang-format off */
static const char *const signal_names[SIGNALS] = {
	"instructions", "cycles", "branches", "loads", "stores", "taken_branches", "mispredicts",
	"l1_hits", "l1_misses", "l2_hits", "l2_misses", "l3_hits", "l3_misses", "contended",
	"slow_loads", "slots", "issued", "retiring", "bad_speculation", "frontend_bound",
	"backend_bound", "heavy_operations", "mispredict_slots", "fetch_latency", "memory_bound",
};
/* clang-format on */

static const char *separator(size_t index)
{
	return index ? "," : "";
}

static void print_totals(FILE *out, const char *ring, const uint64_t *totals)
{
	fprintf(out, "\"%s\":{", ring);
	for (int i = 0; i < SIGNALS; i++)
		fprintf(out, "%s\"%s\":%lu", separator(i), signal_names[i], totals[i]);
	fputs("},", out);
}

static void print_statistics(FILE *out, struct pmu *pmu, const char *argument)
{
	const struct statistics *s = &pmu->log.statistics;
	const struct nmi_cost *costs = (void *)pmu->log.costs->data;

	fprintf(out, "{\"interrupts\":%lu,\"late_interrupts\":%lu,\"masked_interrupts\":%lu,",
		s->interrupts, s->late_interrupts, s->masked_interrupts);
	fprintf(out, "\"overflows\":%lu,\"pebs_records\":%lu,\"pebs_dropped\":%lu,", s->overflows,
		s->pebs_records, s->pebs_dropped);
	fprintf(out, "\"ibs_samples\":%lu,", s->ibs_samples);
	print_totals(out, "user", s->totals[0]);
	print_totals(out, "kernel", s->totals[1]);
	fputs("\"costs\":[", out);
	for (size_t i = 0; i < pmu->log.costs->len; i++)
		fprintf(out, "%s[%u,%u]", separator(i), costs[i].instructions, costs[i].accesses);
	fputs("]}", out);
}

static void print_overflows(FILE *out, struct pmu *pmu, const char *argument)
{
	const struct overflow *all = (void *)pmu->log.overflows->data;

	fputs("[", out);
	for (size_t i = 0; i < pmu->log.overflows->len; i++)
		fprintf(out, "%s[%d,%lu,%lu,%lu,%d]", separator(i), all[i].source, all[i].ip,
			all[i].interrupted_ip, all[i].data_address, all[i].precise);
	fputs("]", out);
}

static void print_programmed(FILE *out, struct pmu *pmu, const char *argument)
{
	const struct programming *all = (void *)pmu->log.programmed->data;

	fputs("[", out);
	for (size_t i = 0; i < pmu->log.programmed->len; i++)
		fprintf(out, "%s[%d,%lu,%lu,%d]", separator(i), all[i].number, all[i].select,
			all[i].extra, all[i].precise);
	fputs("]", out);
}

static void print_profile(FILE *out, struct pmu *pmu, const char *argument)
{
	GHashTableIter all;
	void *ip, *instructions;

	fputs("[", out);
	g_hash_table_iter_init(&all, pmu->log.profile);
	for (size_t i = 0; g_hash_table_iter_next(&all, &ip, &instructions); i++)
		fprintf(out, "%s[%lu,%lu]", separator(i), GPOINTER_TO_SIZE(ip),
			GPOINTER_TO_SIZE(instructions));
	fputs("]", out);
}

static void take_violations(FILE *out, struct pmu *pmu, const char *argument)
{
	GPtrArray *violations = pmu->log.violations;

	fputs("[", out);
	for (size_t i = 0; i < violations->len; i++)
		fprintf(out, "%s\"%s\"", separator(i), (char *)violations->pdata[i]);
	fputs("]", out);
	g_ptr_array_set_size(violations, 0);
}

static void print_registers(FILE *out, struct pmu *pmu, const char *argument)
{
	GHashTableIter all;
	void *item;

	fprintf(out, "{\"lvtpc\":%lu,\"ibs_lvt\":%lu", pmu->r.lvtpc, pmu->r.extended_lvt[0]);
	g_hash_table_iter_init(&all, pmu->msrs);
	while (g_hash_table_iter_next(&all, NULL, &item)) {
		const struct msr *msr = item;

		if (msr->name)
			fprintf(out, ",\"%s\":%lu", msr->name, msr_value(pmu, msr));
	}
	fputs("}", out);
}

static void print_true_count(FILE *out, struct pmu *pmu, const char *select)
{
	struct event event = event_of_select(strtoull(select, NULL, 0));
	const struct statistics *s = &pmu->log.statistics;

	fprintf(out, "[%lu,%lu]", s->totals[0][event.signal] * event.rate / 256,
		s->totals[1][event.signal] * event.rate / 256);
}

static void clear(FILE *out, struct pmu *pmu, const char *argument)
{
	log_clear(&pmu->log);
	/* An NMI whose return was never seen, as when its CPU went offline, ends here. */
	pmu->nmi.handling = false;
	fputs("null", out);
}

/* Firmware that holds a counter has the last general one counting cycles. */
static void seat_firmware(struct pmu *pmu, bool present)
{
	uint64_t cycles = model->vendor == VENDOR_AMD ? 0x76 : 0x3c;
	uint64_t held = cycles | BIT(SELECT_USER) | BIT(SELECT_KERNEL) | BIT(SELECT_ENABLE);
	uint64_t *select = &pmu->r.select[__builtin_popcount(pmu->core->general) - 1];

	if (present)
		*select = held;
	else if (*select == held)
		*select = 0;
}

/* The argument is every member of struct pipeline and then of struct settings, in order. */
static void configure(FILE *out, struct pmu *pmu, const char *argument)
{
	char *rest = (char *)argument;
	int values[(sizeof(pipeline) + sizeof(settings)) / sizeof(int)];
	struct settings wanted;

	for (size_t i = 0; i < G_N_ELEMENTS(values); i++)
		values[i] = (int)strtol(rest, &rest, 10);
	memcpy(&pipeline, values, sizeof(pipeline));
	memcpy(&wanted, (char *)values + sizeof(pipeline), sizeof(wanted));
	counters_set_detail(wanted.detail);
	settings = wanted;
	seat_firmware(pmu, settings.fault == FAULT_FIRMWARE);
	pmu->stale = pmu->active = true;
	fputs("null", out);
}

/* These two carry the registers into and out of a snapshot, while the machine is stopped. */
static void save(FILE *out, struct pmu *pmu, const char *argument)
{
	g_autofree char *text = g_base64_encode((const guchar *)&pmu->r, sizeof(pmu->r));

	fprintf(out, "\"%s\"", text);
}

static void load(FILE *out, struct pmu *pmu, const char *argument)
{
	g_auto(GStrv) texts = g_strsplit(argument, " ", 0);
	gsize size;
	const guchar *bytes = g_base64_decode_inplace(texts[pmu->index], &size);

	g_assert(size == sizeof(pmu->r));
	memcpy(&pmu->r, bytes, size);
	pmu->stale = pmu->active = true;
	fputs("null", out);
}

static const struct command {
	const char *name;
	void (*run)(FILE *out, struct pmu *pmu, const char *argument);
} commands[] = {
	{ "statistics", print_statistics },
	{ "overflows", print_overflows },
	{ "programmed", print_programmed },
	{ "profile", print_profile },
	{ "violations", take_violations },
	{ "registers", print_registers },
	{ "count", print_true_count },
	{ "clear", clear },
	{ "configure", configure },
	{ "save", save },
	{ "load", load },
};

static void answer(FILE *out, const char *request)
{
	const struct command *command = commands;
	size_t length = strcspn(request, " ");

	while (strncmp(command->name, request, length) != 0)
		if (++command == commands + G_N_ELEMENTS(commands))
			g_error("unknown request: %s", request);
	fputs("[", out);
	for (struct pmu *pmu = pmus; pmu < pmus + pmu_count; pmu++) {
		fputs(separator(pmu->index), out);
		g_mutex_lock(&pmu->log.lock);
		command->run(out, pmu, request + length + !!request[length]);
		g_mutex_unlock(&pmu->log.lock);
	}
	fputs("]\n", out);
	fflush(out);
}

/* The machine does not outlive its owner, however that ends. */
static void *serve(void *socket)
{
	FILE *in = fdopen(GPOINTER_TO_INT(socket), "r");
	FILE *out = fdopen(GPOINTER_TO_INT(socket), "w");
	char *request = NULL;
	size_t capacity = 0;

	while (getline(&request, &capacity, in) > 0)
		answer(out, g_strchomp(request));
	_Exit(0);
}

void control_start(int socket)
{
	g_thread_unref(g_thread_new("pmu-control", serve, GINT_TO_POINTER(socket)));
}
