#include "selftest/loops.h"

#include <glib.h>

#define FILLERS ".rept 126\n add %rcx, %rax\n .endr\n"
G_STATIC_ASSERT(LOOP_FILLERS == 126);

/* Iterations are counted in rdi, and the state is at rsi. */
#define LOOP(name, before, iteration, after)                                                   \
	void name##_run(uint64_t iterations, void *state);                                     \
	extern const uint8_t name##_first[], name##_end[];                                     \
	__asm__(".pushsection .text\n .type " #name "_run, @function\n" #name                  \
		"_run: endbr64\n" before ".p2align 6\n" #name "_first:\n1:" iteration #name    \
		"_end:\n" after "ret\n .size " #name "_run, . - " #name "_run\n .popsection"); \
	const struct loop name = { name##_run, name##_first, name##_end }

#define DIVISOR "movabs $0x9e3779b97f4a7c15, %rcx\n mov $5, %edx\n"
#define COUNT_DOWN "dec %rdi\n jnz 1b\n"

LOOP(loop_divide, DIVISOR, "div %rcx\n" FILLERS COUNT_DOWN, "");

LOOP(loop_plain, "", "add %rcx, %rax\n" FILLERS COUNT_DOWN, "");

LOOP(loop_chase, "xor %ecx, %ecx\n mov (%rsi), %rax\n mov %rax, %rdx\n",
     "mov (%rax), %rax\n .rept 124\n add %rcx, %rax\n .endr\n"
     "clflush (%rdx)\n mov %rax, %rdx\n" COUNT_DOWN,
     "mov %rax, (%rsi)\n");

LOOP(loop_load, "", "mov (%rsi), %rcx\n .rept 5\n add %rcx, %rax\n .endr\n" COUNT_DOWN, "");

G_STATIC_ASSERT(LOOP_HOPS == 400);
LOOP(loop_hop, "", ".rept 400\n jmp 2f\n ud2\n 2:\n .endr\n" COUNT_DOWN, "");

/* The top bit of a linear congruential sequence decides. */
LOOP(loop_guess,
     "movabs $6364136223846793005, %r8\n mov (%rsi), %rdx\n"
     "3: imul %r8, %rdx\n add $1, %rdx\n",
     "js 2f\n" FILLERS "jmp 4f\n ud2\n 2:" FILLERS, "4: dec %rdi\n jnz 3b\n mov %rdx, (%rsi)\n");

#define FEW ".rept 4\n add %rcx, %rax\n .endr\n" COUNT_DOWN

LOOP(loop_add, "", "add %rcx, %rax\n" FEW, "");
LOOP(loop_multiply, "", "imul %rcx, %rax\n" FEW, "");
LOOP(loop_short_divide, DIVISOR, "div %rcx\n" FEW, "");
LOOP(loop_root, "movabs $0x3fd3333333333333, %rdx\n movq %rdx, %xmm0\n",
     "sqrtsd %xmm0, %xmm0\n" FEW, "");
LOOP(loop_lock, "", "lock xadd %rax, (%rsi)\n" FEW, "");
