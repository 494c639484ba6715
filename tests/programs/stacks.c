/* Stacks that are hard to unwind. Each argument names a case to run. */
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "spin.h"

#define REAL __attribute__((noinline, noipa))
/* After a call: keeps it from becoming a jump. */
#define STAY() __asm__ volatile("" : : : "memory")
#define A_WHILE                                  \
	double end = thread_seconds() + seconds; \
	thread_seconds() < end;

static double seconds = 0.06;

/* With CASE_TURNS a case takes that many turns, for machines whose time is not their own. */
static double turns;

static inline __attribute__((always_inline)) double case_clock(void)
{
	return turns ? turns++ : thread_seconds();
}
#define thread_seconds case_clock

SPINNER(spin)

/* Most samples in these fall on a prologue, an epilogue or a leaf with no frame. */
REAL long leaf(long n)
{
	return n * n;
}

REAL long tiny(long a, long b)
{
	return leaf(a) + leaf(b) * a + b;
}

REAL void edges(void)
{
	for (A_WHILE)
		for (long i = 0; i < 50000; i++)
			tiny(i, i + 1);
}

REAL void poll_time(void)
{
	struct timespec now;

	for (A_WHILE)
		for (int i = 0; i < 5000; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
}

__attribute__((cold)) REAL void complain(void)
{
	STAY();
}

REAL long split(long rare)
{
	long kept = leaf(rare);

	if (rare) {
		complain();
		SPIN(seconds); /* the cold loop */
	}
	return kept + leaf(kept);
}

REAL void cold(void)
{
	split(1);
	STAY();
}

REAL void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else
		spin(seconds);
	STAY();
}

REAL void deep(void)
{
	descend(1500);
	STAY();
}

REAL void pong(int depth);

REAL void ping(int depth)
{
	pong(depth);
	STAY();
}

REAL void pong(int depth)
{
	if (depth)
		ping(depth - 1);
	else
		spin(seconds);
	STAY();
}

REAL void mutual(void)
{
	ping(20);
	STAY();
}

REAL void with_frame(size_t bytes)
{
	char *frame = memset(alloca(bytes), 1, bytes);

	spin(seconds);
	__asm__ volatile("" : : "r"(frame) : "memory");
}

REAL void large(void)
{
	with_frame(40 << 10);
	STAY();
}

REAL void huge(void)
{
	char frame[2100 << 10];

	__asm__ volatile("" : : "r"(memset(frame, 1, sizeof(frame))) : "memory");
	spin(seconds);
	STAY();
}

REAL void *very_deep_thread(void *unused)
{
	with_frame(700 << 10);
	return unused;
}

/* Neither thread is ever sampled while it is shallow. */
REAL void very_deep(void)
{
	pthread_t thread;

	with_frame(700 << 10);
	pthread_create(&thread, NULL, very_deep_thread, NULL);
	pthread_join(thread, NULL);
}

REAL void untouched(void)
{
	char frame[48 << 10];

	__asm__ volatile("" : : "r"(frame) : "memory");
	usleep(1000);
	spin(5 * seconds);
	STAY();
}

/* Realigned and of variable size, so the tables describe it with expressions. */
REAL void realigned(int size, long a, long b, long c, long d, long e, long on_stack)
{
	_Alignas(64) char fixed[64];
	char variable[size];

	__asm__ volatile("" : : "r"(fixed), "r"(variable), "r"(on_stack) : "memory");
	leaf(on_stack);
	STAY();
}

REAL void aligned(void)
{
	for (A_WHILE)
		for (int i = 0; i < 20000; i++)
			realigned(100, 1, 2, 3, 4, 5, 6);
}

REAL int compare(const void *a, const void *b)
{
	if (*(const int *)a + *(const int *)b == 1)
		spin(seconds);
	return *(const int *)a - *(const int *)b;
}

REAL void callback(void)
{
	int numbers[] = { 1, 0 };

	qsort(numbers, 2, sizeof(int), compare);
	STAY();
}

static char from[1 << 16], to[1 << 16];

static inline __attribute__((always_inline)) void copy_inlined(size_t size)
{
	memcpy(to, from, size); /* the inlined copy */
	__asm__ volatile("" : : "r"(to), "r"(from) : "memory");
}

REAL void copy_twice(size_t size)
{
	for (int i = 0; i < 300; i++)
		copy_inlined(size); /* the heavy call */
	for (int i = 0; i < 100; i++)
		copy_inlined(size); /* the light call */
}

REAL void copies(void)
{
	for (A_WHILE)
		copy_twice(sizeof(to));
}

REAL void *worker(void *unused)
{
	spin(seconds);
	return unused;
}

REAL void threads(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, worker, NULL);
	pthread_join(thread, NULL);
}

REAL void coroutine(void)
{
	spin(seconds);
	STAY();
}

REAL void context(void)
{
	static char stack[1 << 16];
	static ucontext_t inner, outer;

	getcontext(&inner);
	inner.uc_stack = (stack_t){ stack, 0, sizeof(stack) };
	inner.uc_link = &outer;
	makecontext(&inner, coroutine, 0);
	swapcontext(&outer, &inner);
}

/* If the address of the fault were stepped back, it would be taken for the end of `bystander`. */
__asm__(".text\n"
	".type bystander, @function\n"
	"bystander: .cfi_startproc; sub $72, %rsp; .cfi_adjust_cfa_offset 72; hlt; .cfi_endproc\n"
	".size bystander, . - bystander\n"
	".type victim, @function\n"
	"victim: .cfi_startproc; ud2; ret; .cfi_endproc\n"
	".size victim, . - victim\n");
void victim(void);

static int linger;

REAL void handler(int signal, siginfo_t *info, void *interrupted)
{
	spin(seconds);
	sleep(linger);
	((ucontext_t *)interrupted)->uc_mcontext.gregs[REG_RIP] += 2;
}

REAL void signalled(void)
{
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_ONSTACK };

	sigaction(SIGILL, &action, NULL);
	victim();
	STAY();
}

REAL void alternate(void)
{
	stack_t stack = { malloc(1 << 16), 0, 1 << 16 };

	sigaltstack(&stack, NULL);
	linger = 2;
	signalled();
	STAY();
}

/*
 * A toy JIT, which copies this code. `outer` keeps a frame pointer; `middle` has a frame but uses
 * %rbp for data; `inner` has no frame. outer(helper, turns) calls middle, which calls inner and
 * then the helper.
 */
__asm__(".section .rodata\n"
	"jit_outer: push %rbp; mov %rsp, %rbp; sub $32, %rsp; call jit_middle; leave; ret\n"
	"jit_middle: push %rbp; push %rbx; sub $24, %rsp; mov %rdi, %rbx; mov $7, %ebp\n"
	"  call jit_inner; call *%rbx; add $24, %rsp; pop %rbx; pop %rbp; ret\n"
	"jit_inner: imul %rax, %rax; dec %rsi; jnz jit_inner; ret\n"
	"jit_end: .text\n");
extern const char jit_outer[], jit_middle[], jit_inner[], jit_end[];

REAL void helper(void)
{
	for (unsigned long i = 0, x = 1; i < 100000; i++)
		__asm__ volatile("imul %0, %0" : "+r"(x));
}

REAL void jit(void)
{
	char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64];

	memcpy(code, jit_outer, jit_end - jit_outer);
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());

	FILE *map = fopen(path, "w");

	fprintf(map, "%p %zx outer\n", code, jit_middle - jit_outer);
	fprintf(map, "%p %zx middle\n", code + (jit_middle - jit_outer), jit_inner - jit_middle);
	fprintf(map, "%p %zx inner\n", code + (jit_inner - jit_outer), jit_end - jit_inner);
	fclose(map);
	for (A_WHILE)
		((void (*)(void (*)(void), long))code)(helper, 100000);
}

int main(int argc, char **argv)
{
#define CASE(name)          \
	{                   \
#name, name \
	}
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = { CASE(edges),     CASE(poll_time), CASE(cold),    CASE(deep),
		      CASE(mutual),    CASE(large),	CASE(huge),    CASE(aligned),
		      CASE(callback),  CASE(copies),	CASE(threads), CASE(context),
		      CASE(signalled), CASE(alternate), CASE(jit),     CASE(untouched),
		      CASE(very_deep) };

	if (getenv("CASE_TURNS"))
		turns = seconds = atof(getenv("CASE_TURNS")) + 1;
	for (int i = 1; i < argc; i++)
		for (size_t n = 0; n < sizeof(cases) / sizeof(*cases); n++)
			if (!strcmp(argv[i], cases[n].name))
				cases[n].run();
	return 0;
}
