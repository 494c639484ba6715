/*
 * Moves or changes its own code, as huge-page loaders and patchers do, then runs it until its input
 * ends. Its arguments: how the pages are replaced, and whether with "same" or "other" code.
 */
#define _GNU_SOURCE
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, RX = PROT_READ | PROT_EXEC, RW = PROT_READ | PROT_WRITE };

#ifndef ROUNDS
#define ROUNDS "300000"
#endif

__asm__(".text; .balign 4096; .type moved, @function\n"
	"moved: mov $300000, %ecx; 1: imul %rax, %rax; imul %rax, %rax; dec %ecx; jnz 1b; ret\n"
	".size moved, . - moved; .balign 4096, 0xcc\n"
	".section .rodata; .balign 4096; nop\n"
	"other: nop; push $" ROUNDS
	"; pop %rdx; 1: xor %esi, %esi; add %rdx, %rsi; dec %rdx; jnz 1b\n"
	"ret; .fill 4096, 1, 0xcc; .text");
void moved(void), other(void);

static void *anonymous(void *address, int rights)
{
	return mmap(address, PAGE, rights, MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0),
		    -1, 0);
}

int main(int argc, char **argv)
{
	static char code[PAGE];
	const char *how = argv[1];

	memcpy(code, strcmp(argv[2], "same") ? other : moved, PAGE);
	if (!strcmp(how, "mmap")) {
		mprotect(memcpy(anonymous(moved, RW), code, PAGE), PAGE, RX);
	} else if (!strcmp(how, "slow-copy")) {
		anonymous(moved, RX | RW);
		usleep(200000);
		memcpy(moved, code, PAGE);
	} else if (!strcmp(how, "mremap")) {
		mremap(memcpy(anonymous(NULL, RX | RW), code, PAGE), PAGE, PAGE,
		       MREMAP_MAYMOVE | MREMAP_FIXED, moved);
	} else {
		mprotect(moved, PAGE, RX | RW);
		mprotect(memcpy(moved, code, PAGE), PAGE, RX);
	}
	puts("ready");
	fflush(stdout);
	while (!poll(&(struct pollfd){ .events = POLLIN }, 1, 0))
		moved();
	return 0;
}
