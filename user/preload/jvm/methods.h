// SPDX-License-Identifier: MIT
/* What the JVM knows of each method, asked for once. The caller lets one thread in at a time. */
#pragma once

#include <jvmti.h>
#include <stdint.h>

struct method {
	jmethodID id;
	uint32_t number; /* of its JITDUMP_FUNCTION record */
	char *name; /* as in the JVM's own perf map: "int a.B.method(int, java.lang.String)" */
	jint line_count;
	jvmtiLineNumberEntry *lines;
};

/* NULL if the JVM cannot say. The first call for a method writes its record. */
const struct method *method_find(jvmtiEnv *jvmti, jmethodID id);

/* 0 if its class has no line numbers. */
uint32_t method_line(const struct method *method, jint bytecode);
