// SPDX-License-Identifier: MIT
/*
 * A seccomp filter may kill for any system call. Waiting for sepctl and starting a process
 * need some, so the library watches for filters, and leaves alone the children of a program that
 * has one.
 */
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <time.h>

#include "preload/heap/library.h"

static struct {
	int (*prctl)(int option, ...);
	long (*syscall)(long number, ...);
} next;

static unsigned filters; /* including those that are being put on; a child inherits the count */

void sandbox_start(void)
{
	TAKE_OVER(prctl);
	TAKE_OVER(syscall);
}

bool is_sandboxed(void)
{
	return __atomic_load_n(&filters, __ATOMIC_SEQ_CST);
}

/* The other side may need this very CPU, so a spin alone could last for ever. */
void await_change(void *word, uint32_t seen, long most_nanoseconds)
{
	enum { SPINS = 256 };

	for (int i = 0; i < SPINS; i++) {
		if (*(volatile uint32_t *)word != seen)
			return;
		__builtin_ia32_pause();
	}
	if (!is_sandboxed())
		KERNEL(futex, word, FUTEX_WAIT, seen,
		       &(struct timespec){ .tv_nsec = most_nanoseconds });
}

/* Makes a call that is_watched. A child of a bare clone connects while it still may. */
static __attribute__((noinline)) long watch_call(long number, long a, long b, long c, long d,
						 long e)
{
	bool is_prctl = number == SYS_prctl;
	bool confines =
		is_prctl ? (int)a == PR_SET_SECCOMP : (unsigned)a <= SECCOMP_SET_MODE_FILTER;
	bool recorded = enter_recording();

	self.busy &= !recorded;
	__atomic_add_fetch(&filters, confines, __ATOMIC_SEQ_CST);

	long result = is_prctl ? next.prctl(a, b, c, d, e) : next.syscall(number, a, b, c, d, e);

	if (result < 0)
		__atomic_sub_fetch(&filters, confines, __ATOMIC_SEQ_CST);
	else if (recorded && is_prctl && (int)a == PR_SET_NAME)
		channel_put_name(HEAP_THREAD,
				 track_thread_id((pthread_t)__builtin_thread_pointer()),
				 (const char *)b);
	return result;
}

static inline bool is_watched(long number, long first)
{
	return number == SYS_seccomp ||
	       (number == SYS_prctl && ((int)first == PR_SET_SECCOMP || (int)first == PR_SET_NAME));
}

/* Defined with all the words that they take, so as to hand on with a jump, as clone needs. */
EXPORT int own_prctl(long option, long b, long c, long d, long e) __asm__("prctl");
EXPORT long own_syscall(long number, long a, long b, long c, long d, long e,
			long f) __asm__("syscall");

int own_prctl(long option, long b, long c, long d, long e)
{
	if (unlikely(!started))
		library_start();
	if (is_watched(SYS_prctl, option))
		return watch_call(SYS_prctl, option, b, c, d, e);
	return next.prctl(option, b, c, d, e);
}

long own_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	if (unlikely(!started))
		library_start();
	if (is_watched(number, a))
		return watch_call(number, a, b, c, d, e);
	if (number == SYS_execve)
		return execve((const char *)a, (char **)b, (char **)c);
	return next.syscall(number, a, b, c, d, e, f);
}
