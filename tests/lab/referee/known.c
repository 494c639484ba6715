/* Loops whose counts and addresses are known. Usage: known LOOP ROUNDS */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define LABEL(name) ".globl " #name "\n" #name ":\n"

enum { LINE = 64, TABLE_SIZE = 8 << 20, SHARING_TURNS = 20 };

char table[TABLE_SIZE] __attribute__((aligned(LINE)));
long shared_line[2] __attribute__((aligned(LINE)));
static pthread_barrier_t turn;
static long rounds;

/* clang-format off */
/* A round is 8 instructions, 47 cycles and one branch. */
static void divide(void)
{
	long left = rounds;

	asm volatile("mov $7, %%esi\n"
		     LABEL(divide_top) "xor %%edx, %%edx\n mov %%ecx, %%eax\n"
		     LABEL(divide_div) "div %%rsi\n"
		     LABEL(divide_plus0) "add $1, %%rax\n add $1, %%rax\n add $1, %%rax\n"
		     LABEL(divide_plus3) "sub $1, %%rcx\n"
		     LABEL(divide_branch) "jnz divide_top\n"
		     : "+c"(left) : : "rax", "rdx", "rsi");
}

/* Each round calls outer, which calls a short function and then inner, where the time goes. */
static void calls(void)
{
	long left = rounds;

	asm volatile("sub $128, %%rsp\n mov $7, %%esi\n"
		     LABEL(calls_outer) "call outer\n"
		     LABEL(calls_back) "sub $1, %%rcx\n"
		     LABEL(calls_branch) "jnz calls_outer\n jmp 1f\n"
		     LABEL(outer) "call short_one\n"
		     LABEL(outer_inner) "call inner\n"
		     LABEL(outer_return) "ret\n"
		     LABEL(short_one) "ret\n"
		     LABEL(inner) "xor %%edx, %%edx\n div %%rsi\n"
		     LABEL(inner_return) "ret\n"
		     "1: add $128, %%rsp\n"
		     : "+c"(left) : : "rax", "rdx", "rsi");
}

/* Each round loads a new line of a table that no cache holds. */
static void stride(void)
{
	for (long i = 0; i < rounds; i++)
		asm volatile(LABEL(stride_load) "movb (%0), %%al\n"
			     : : "r"(table + i * LINE % TABLE_SIZE) : "rax");
}

/* Each round has a branch on a random bit. */
static void guess(void)
{
	unsigned long random = 1;

	for (long i = 0; i < rounds; i++) {
		random = random * 6364136223846793005 + 1442695040888963407;
		asm volatile("test %0, %0\n" LABEL(guess_branch) "js 1f\n nop\n 1:" : : "r"(random));
	}
}
/* clang-format on */

/* Two threads, on a CPU each, update their own word of one line. */
static __attribute__((noinline)) void *update(void *word)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET((long *)word - shared_line, &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
	for (long i = 0; i < rounds; i++) {
		if (i % (rounds / SHARING_TURNS) == 0)
			pthread_barrier_wait(&turn);
		asm volatile(LABEL(share_update) "incq %0" : "+m"(*(long *)word));
	}
	return NULL;
}

static void share(void)
{
	pthread_t other;

	pthread_barrier_init(&turn, NULL, 2);
	pthread_create(&other, NULL, update, &shared_line[1]);
	update(&shared_line[0]);
	pthread_join(other, NULL);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} loops[] = { { "divide", divide },
		      { "calls", calls },
		      { "stride", stride },
		      { "guess", guess },
		      { "share", share } };

	for (size_t i = 0; argc == 3 && i < sizeof(loops) / sizeof(*loops); i++) {
		if (strcmp(argv[1], loops[i].name) != 0)
			continue;
		rounds = strtol(argv[2], NULL, 10);
		loops[i].run();
		return 0;
	}
	return 2;
}
