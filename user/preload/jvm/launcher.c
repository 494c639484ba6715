// SPDX-License-Identifier: MIT
/*
 * Stands in for libjvm.so when JDK_ALTERNATE_VM names its directory, and starts the JDK's own with
 * this library as an agent. Unlike JAVA_TOOL_OPTIONS, that leaves the program's output as it is.
 */
#include <dlfcn.h>
#include <jni.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "formats/jvm_contract.h"

/* The JVM lies near the launcher's library: beside it since JDK 9, and further off in 8. */
static void *open_real_jvm(void)
{
	static const char *const places[] = {
		"server", "../server", "../../../jre/lib/amd64/server", "client", "zero", "minimal"
	};
	Dl_info launcher;
	void *jvm = NULL;

	if (!dladdr(dlsym(RTLD_DEFAULT, "JLI_Launch"), &launcher))
		return NULL;
	for (size_t i = 0; !jvm && i < sizeof(places) / sizeof(*places); i++) {
		char path[PATH_MAX];

		snprintf(path, sizeof(path), "%.*s/%s/libjvm.so",
			 (int)(strrchr(launcher.dli_fname, '/') - launcher.dli_fname),
			 launcher.dli_fname, places[i]);
		jvm = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
	}
	return jvm;
}

static void *real_function(const char *name)
{
	static void *jvm;

	if (!jvm && !(jvm = open_real_jvm())) {
		fputs("sepctl: cannot find this JDK's libjvm.so; record without --java-agent\n",
		      stderr);
		_exit(1);
	}
	return dlsym(jvm, name);
}

#define REAL(function) ((__typeof__(&(function)))real_function(#function))

JNIEXPORT jint JNICALL JNI_GetDefaultJavaVMInitArgs(void *arguments)
{
	return REAL(JNI_GetDefaultJavaVMInitArgs)(arguments);
}

JNIEXPORT jint JNICALL JNI_GetCreatedJavaVMs(JavaVM **machines, jsize room, jsize *count)
{
	return REAL(JNI_GetCreatedJavaVMs)(machines, room, count);
}

JNIEXPORT jint JNICALL JNI_CreateJavaVM(JavaVM **machine, void **jni, void *given)
{
	static char agent[2 * PATH_MAX + 16];
	JavaVMInitArgs arguments = *(JavaVMInitArgs *)given;
	JavaVMOption options[arguments.nOptions + 2];
	const char *directory = getenv(JIT_DIRECTORY_VARIABLE);
	int added = 0;
	Dl_info self;

	/* Ours come first, so that the user's have the last word. */
	if (directory && !access(directory, W_OK) && dladdr(agent, &self)) {
		snprintf(agent, sizeof(agent), "-agentpath:%s=%s", self.dli_fname, directory);
		options[added++] = (JavaVMOption){ agent };
		if (getenv(JIT_STACKS_VARIABLE))
			options[added++] = (JavaVMOption){ JVM_STACKS_OPTION };
	}
	memcpy(options + added, arguments.options, arguments.nOptions * sizeof(*options));
	arguments.options = options;
	arguments.nOptions += added;
	return REAL(JNI_CreateJavaVM)(machine, jni, &arguments);
}
