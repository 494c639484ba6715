// SPDX-License-Identifier: MIT
/* A JVMTI agent that writes compiled code, with its lines and inlined frames, to a jitdump. */
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "formats/jvm_contract.h"
#include "preload/jvm/dump.h"
#include "preload/jvm/methods.h"

/* It needs jvmti.h first. */
#include <jvmticmlr.h>

static pthread_mutex_t method_lock = PTHREAD_MUTEX_INITIALIZER;

/* An entry describes the code that ends at its pc. */
static void write_frames(jvmtiEnv *jvmti, const jvmtiCompiledMethodLoadInlineRecord *inlining,
			 const char *code)
{
	struct dump_record record = dump_begin(JITDUMP_FRAMES);

	for (const PCStackInfo *stack = inlining->pcinfo;
	     stack < inlining->pcinfo + inlining->numpcs; stack++) {
		dump_add_number(&record, (const char *)stack->pc - code);
		dump_add_number(&record, stack->numstackframes);
		for (jint i = 0; i < stack->numstackframes; i++) {
			const struct method *method = method_find(jvmti, stack->methods[i]);

			dump_add_number(&record, method ? method->number : UINT32_MAX);
			dump_add_number(&record, method ? method_line(method, stack->bcis[i]) : 0);
		}
	}
	dump_end(&record);
}

static void JNICALL on_method(jvmtiEnv *jvmti, jmethodID id, jint size, const void *code,
			      jint map_length, const jvmtiAddrLocationMap *map, const void *records)
{
	pthread_mutex_lock(&method_lock);

	const struct method *method = method_find(jvmti, id);

	for (const jvmtiCompiledMethodLoadRecordHeader *record = records; method && record;
	     record = record->next)
		if (record->kind == JVMTI_CMLR_INLINE_INFO)
			write_frames(jvmti, (const void *)record, code);
	if (method)
		dump_code(method->name, code, size);
	pthread_mutex_unlock(&method_lock);
}

static void JNICALL on_stub(jvmtiEnv *jvmti, const char *name, const void *code, jint size)
{
	pthread_mutex_lock(&method_lock);
	dump_code(name, code, size);
	pthread_mutex_unlock(&method_lock);
}

/* Methods are reported only once the JVM is up, by when it has compiled some. */
static void JNICALL on_start(jvmtiEnv *jvmti, JNIEnv *jni, jthread thread)
{
	(*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_COMPILED_METHOD_LOAD);
}

/* Its option is the directory to write in. It never fails, since that would stop the JVM. */
JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *machine, char *options, void *reserved)
{
	static const jvmtiEvent events[] = { JVMTI_EVENT_COMPILED_METHOD_LOAD,
					     JVMTI_EVENT_DYNAMIC_CODE_GENERATED,
					     JVMTI_EVENT_VM_INIT };
	jvmtiCapabilities capabilities = { .can_generate_compiled_method_load_events = 1,
					   .can_get_source_file_name = 1,
					   .can_get_line_numbers = 1 };
	jvmtiEventCallbacks callbacks = { .CompiledMethodLoad = on_method,
					  .DynamicCodeGenerated = on_stub,
					  .VMInit = on_start };
	jvmtiEnv *jvmti;

	if (options && !strcmp(options, JVM_TRIAL_OPTION))
		_exit(JVM_TRIAL_PASSED);
	if (!options || (*machine)->GetEnv(machine, (void **)&jvmti, JVMTI_VERSION_1_0) ||
	    (*jvmti)->AddCapabilities(jvmti, &capabilities) || !dump_open(options))
		return JNI_OK;
	(*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof(callbacks));
	for (size_t i = 0; i < sizeof(events) / sizeof(*events); i++)
		(*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, events[i], NULL);
	return JNI_OK;
}
