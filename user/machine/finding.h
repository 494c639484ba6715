/* What `doctor` has to say. */
#pragma once

#include "base/array.h"

enum health {
	HEALTH_GOOD,
	HEALTH_NOTE, /* nothing is lost by it here, or nothing can be done */
	HEALTH_WARNING, /* profiles are poorer or noisier than they could be */
	HEALTH_PROBLEM, /* nothing can be sampled */
	HEALTH_COUNT
};

struct finding {
	const char *topic;
	enum health health;
	char *text;
	char *fix; /* a shell command, or NULL */
};

typedef ARRAY(struct finding) finding_list;

void finding_add(finding_list *findings, const char *topic, enum health health, const char *fix,
		 const char *format, ...) G_GNUC_PRINTF(5, 6);
void finding_list_free(finding_list *findings);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(finding_list, finding_list_free)
