#include "machine/finding.h"

#include "base/error.h"

void finding_add(finding_list *findings, const char *topic, enum health health, const char *fix,
		 const char *format, ...)
{
	array_push(findings, (struct finding){ .topic = topic,
					       .health = health,
					       .text = FORMATTED(format),
					       .fix = g_strdup(fix) });
}

void finding_list_free(finding_list *findings)
{
	for_each(finding, findings) {
		g_free(finding->text);
		g_free(finding->fix);
	}
	array_free(findings);
}
