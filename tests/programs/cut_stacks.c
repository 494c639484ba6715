/* Stacks that could pass for whole, or be cut for the wrong reason. It builds as 32-bit code too.
 */
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "spin.h"

#define REAL __attribute__((noipa))
#define STAY() __asm__ volatile("" : : : "memory")

SPINNER(spin)

REAL void middle(void)
{
	spin(0.06);
	STAY();
}

REAL void handler(int signal)
{
	middle();
	STAY();
}

REAL void interrupted(int flags)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = flags };

	sigaction(SIGUSR1, &action, NULL);
	raise(SIGUSR1);
	STAY();
}

/* One word to a frame, so that the frames run out before the copy does. For 64-bit code. */
__asm__(".text\n"
	".type recurse, @function\n"
	"recurse: .cfi_startproc; dec %edi; js spin; call recurse; ret; .cfi_endproc\n"
	".size recurse, . - recurse\n");
void recurse(int depth, double seconds);

static void leave(int signal)
{
	_exit(0);
}

static void leave_soon(void)
{
	signal(SIGPROF, leave);
	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_usec = 100000 }, NULL);
}

/* It never returns, and makes a system call of its own, as the first frame of a thread does. */
REAL void serve(void)
{
	for (;;) {
		long number = SYS_getpid;
		char request[512];

		__asm__ volatile("" : : "r"(request) : "memory");
		middle();
#ifdef __x86_64__
		__asm__ volatile("syscall" : "+a"(number) : : "rcx", "r11");
#endif
		if (number < 0)
			__builtin_trap();
	}
}

/* No table, no frame and no `ret`: the frame pointer is all there is, and it is the caller's. */
__asm__(".text\n"
	".type bare, @function\n"
	"bare: jmp bare\n"
	".size bare, . - bare\n");
void bare(void);

REAL void framed(int size)
{
	char variable[size];

	__asm__ volatile("" : : "r"(variable) : "memory");
	bare();
	STAY();
}

/* xor %ebp, %ebp; jmp . */
REAL void generated(void)
{
	void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	((void (*)(void))memcpy(code, "\x31\xed\xeb\xfe", 4))();
}

/* Whether interrupts find a lone jump depends on the code around it, so there are two ways to it.
 */
REAL void through_plt(const char *text)
{
	for (double end = thread_seconds() + 0.15; thread_seconds() < end;)
		for (int i = 0; i < 100000; i++)
			__asm__ volatile("" : : "r"(strlen(text)) : "memory");
	for (double end = thread_seconds() + 0.15; thread_seconds() < end;) {
		for (int i = 0; i < 10000; i++) {
#ifdef __x86_64__
			__asm__ volatile("clflush strlen@PLT(%rip); mfence");
#endif
			__asm__ volatile("" : : "r"(strlen(text)) : "memory");
		}
	}
}

int main(int argc, char **argv)
{
	if (!strcmp(argv[1], "signals")) {
		middle();
		interrupted(0);
		interrupted(SA_SIGINFO);
	} else if (!strcmp(argv[1], "recursion")) {
		recurse(140000, 0.1);
	} else if (!strcmp(argv[1], "plt")) {
		through_plt(argv[1]);
	} else {
		leave_soon();
		if (!strcmp(argv[1], "serve"))
			serve();
		if (!strcmp(argv[1], "generated"))
			generated();
		framed(argc);
	}
	return 0;
}
