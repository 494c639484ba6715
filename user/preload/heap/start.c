// SPDX-License-Identifier: MIT
/* Sets the library up, and follows the program's changes to its libraries and threads' names. */
#include <dlfcn.h>

#include "preload/heap/library.h"

bool started;

/* Before glibc 2.34 these are in libraries that may be loaded late. */
static struct {
	int (*dlclose)(void *handle);
	void *(*dlmopen)(Lmid_t namespace, const char *path, int flags);
	int (*pthread_setname_np)(pthread_t thread, const char *name);
} next;

#define NEXT(name) \
	(library_start(), next.name ? next.name : (__typeof__(next.name))next_symbol(#name))

bool enter_recording(void)
{
	return enter() && (self.busy = channel_ready());
}

/* The child may be about to give up the right to open sepctl's memory. */
static void connect_child(void)
{
	/* An old glibc's popen forks, and goes straight on to exec. */
	if (self.runs_shell)
		return;
	self.random = self.countdown = self.sanitizer_countdown = 0;
	environment_after_fork();
	if (enter_recording())
		self.busy = false;
}

/* There is one thread as yet: creating another allocates. */
__attribute__((noinline)) void library_start(void)
{
	if (started)
		return;
	started = self.busy = true;
	symbols_start();

	const char *memory = environment_hide();

	if (memory)
		channel_open(memory);
	track_start();
	sanitizer_start();
	operators_start();
	symbols_unlock_libc(true);
	malloc_start();
	exec_start();
	sandbox_start();
	TAKE_OVER(dlclose);
	TAKE_OVER(dlmopen);
	TAKE_OVER(pthread_setname_np);
	symbols_unlock_libc(false);
	if (channel_ready()) {
		channel_put(channel_tickets(1), HEAP_LAUNCHED, (struct heap_event){ 0 });

		int failure = sanitized ? 0 : patch_allocators();

		if (failure)
			channel_put(channel_tickets(1), HEAP_NOT_PATCHED,
				    (struct heap_event){ .block.address = failure });
	}

	int (*at_fork)(void *before, void *in_parent, void *in_child, void *library) =
		libc_symbol("__register_atfork");

	at_fork(NULL, NULL, connect_child, NULL);
	self.busy = false;
}

/* The first of all constructors, ahead of any that calls the executable's malloc, and of libc's. */
static __attribute__((constructor)) void start_first(int count, char **words, char **environment)
{
	if (!environ)
		environ = environment;
	library_start();
}

EXPORT int dlclose(void *handle)
{
	int result = symbols_unload(NEXT(dlclose), handle);

	operators_forget_late();
	if (enter_recording()) {
		if (mappings_drop_unloaded())
			stack_forget_all();
		self.busy = false;
	}
	return result;
}

static __attribute__((noinline)) void report_namespace(void)
{
	if (enter_recording()) {
		channel_put(channel_tickets(1), HEAP_NAMESPACE, (struct heap_event){ 0 });
		self.busy = false;
	}
}

/* Ends with a jump, since the search for the file depends on who calls. */
EXPORT void *dlmopen(Lmid_t namespace, const char *path, int flags)
{
	if (namespace != LM_ID_BASE)
		report_namespace();
	return NEXT(dlmopen)(namespace, path, flags);
}

/* Told first, while the thread is sure to exist. The kernel's limit is all that makes it fail. */
EXPORT int pthread_setname_np(pthread_t thread, const char *name)
{
	if (enter_recording()) {
		uint32_t tid = track_thread_id(thread);

		if (tid && text_length(name) < sizeof(process->ring->name))
			channel_put_name(HEAP_THREAD, tid, name);
		self.busy = false;
	}
	return NEXT(pthread_setname_np) ? NEXT(pthread_setname_np)(thread, name) : ENOSYS;
}
