#include "machine/finding.h"

void finding_add(finding_list *findings, const char *topic, enum health health, const char *fix,
		 const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	array_push(findings, (struct finding){ topic, health, g_strdup_vprintf(format, arguments),
					       g_strdup(fix) });
	va_end(arguments);
}

void finding_list_free(finding_list *findings)
{
	for_each(finding, findings) {
		g_free(finding->text);
		g_free(finding->fix);
	}
	array_free(findings);
}
