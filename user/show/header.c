#include "show/header.h"

#include "base/clock.h"
#include "base/text.h"

static G_GNUC_PRINTF(3, 4) void print_fact(FILE *out, const char *name, const char *format, ...)
{
	g_autofree char *text = FORMATTED(format);
	g_autofree char *safe = text_printable(text);

	if (*safe)
		fprintf(out, "# %-9s : %s\n", name, safe);
}

void header_print(FILE *out, const struct profile *profile)
{
	for_each(run, &profile->runs) {
		const struct recording *recording = run->recording;
		const struct run_info *info = &recording->info;

		print_fact(out, "recording", "%s", recording->path);
		print_fact(out, "date", "%s", info->date);
		print_fact(out, "host", "%s", info->host);
		print_fact(out, "kernel", "%s", info->kernel);
		print_fact(out, "processor", "%s", info->cpu);
		print_fact(out, "command", "%s", info->command);
		print_fact(out, "sepctl", "%s", info->imported ? "" : info->version);
		print_fact(out, "source", "%s", run_source_name(info));
		print_fact(out, "preset", "%s", info->preset);
		for_each(event_type, &recording->event_types)
			print_fact(out, "event", "%s", recording_text(recording, event_type->name));
		if (info->duration)
			print_fact(out, "duration", "%.3f s", (double)info->duration / SECOND);
		fputs("#\n", out);
	}
}
