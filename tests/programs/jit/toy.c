/*
 * A toy JIT, driven by its arguments. Its code is always at the same addresses.
 *   dump | map MODE        announce in ./jit-PID.dump, or in /tmp/perf-PID.map opened with MODE
 *   memfd                  map the code twice, writable and executable, as .NET does
 *   load NAME OFFSET NOPS  write a loop there that begins with so many nops, and announce it
 *   frameless NAME OFFSET BYTES
 *                          write a function with a frame of that size and no frame pointer, which
 *                          loops and calls callee(), and announce it with an unwind table
 *   untabled               leave those tables out
 *   greedy                 have them name a register whose number is over 100 million
 *   quiet OFFSET           the same, unannounced
 *   lines                  the next loop is on line 12 of toy.src, its start on 11 and end on 13
 *   move FROM TO           copy a loop, and announce that it has moved
 *   many COUNT             announce COUNT tiny loops, and run ten of them
 *   run OFFSET SECONDS     call it for so much CPU time
 *   cpu NUMBER             go on on that CPU
 *   fork                   go on in a child, while the parent waits
 *   exec                   go on in a new program
 *   wait                   print the pid, and wait for a line of input
 */
#define _GNU_SOURCE
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

#define CODE ((uint8_t *)0x20000000)
enum { CODE_BYTES = 16 << 20, LOOP_BYTES = 10, FRAMELESS_BYTES = 43, SLOT = 32 };

static uint8_t *writable = CODE;
static uint16_t sizes[CODE_BYTES / SLOT];
static FILE *dump, *map;
static int with_lines, with_tables = 1, greedy;

#define PUT(type, ...) fwrite((type[]){ __VA_ARGS__ }, sizeof((type[]){ __VA_ARGS__ }), 1, dump)

static void *must_map(void *address, size_t size, int rights, int flags, int fd)
{
	void *mapped = mmap(address, size, rights, flags, fd, 0);

	if (mapped == MAP_FAILED)
		exit(1);
	return mapped;
}

static void begin_record(uint32_t type, size_t payload)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	PUT(uint32_t, type, 16 + payload);
	PUT(uint64_t, now.tv_sec * 1000000000ull + now.tv_nsec);
}

static void open_dump(void)
{
	char path[64];

	sprintf(path, "jit-%d.dump", getpid());
	dump = fopen(path, "w+");
	PUT(uint32_t, 0x4A695444, 1, 40, 62, 0, getpid());
	PUT(uint64_t, 0, 0);
	fflush(dump);
	must_map(NULL, 40, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump));
}

static void open_map(const char *mode)
{
	char path[64];

	sprintf(path, "/tmp/perf-%d.map", getpid());
	map = fopen(path, mode);
}

static void map_twice(void)
{
	int fd = memfd_create("toy", 0);

	if (ftruncate(fd, CODE_BYTES))
		exit(1);
	writable = must_map(NULL, CODE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd);
	must_map(CODE, CODE_BYTES, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_FIXED, fd);
}

static void announce_lines(uint64_t address, size_t nops)
{
	const size_t offsets[] = { 0, nops + 5, nops + 9 };

	begin_record(2, 16 + 3 * 16 + sizeof("toy.src") + 2 * sizeof("\xff"));
	PUT(uint64_t, address, 3);
	for (int i = 0; i < 3; i++) {
		PUT(uint64_t, address + offsets[i]);
		PUT(uint32_t, 11 + i, 0);
		fprintf(dump, "%s%c", i ? "\xff" : "toy.src", 0);
	}
}

static void announce(const char *name, size_t offset, uint64_t size)
{
	uint64_t address = (uintptr_t)CODE + offset;

	begin_record(0, 40 + strlen(name) + 1 + size);
	PUT(uint32_t, getpid(), getpid());
	PUT(uint64_t, address, address, size, 0);
	fwrite(name, strlen(name) + 1, 1, dump);
	fwrite(CODE + offset, size, 1, dump);
	sizes[offset / SLOT] = size;
}

static void load(const char *name, size_t offset, size_t nops)
{
	uint64_t address = (uintptr_t)CODE + offset, size = nops + LOOP_BYTES;

	memset(writable + offset, 0x90, nops);
	/* mov $0x40000,%ecx; 1: dec %ecx; jnz 1b; ret */
	memcpy(writable + offset + nops, "\xb9\0\0\x04\0\xff\xc9\x75\xfc\xc3", LOOP_BYTES);
	if (name && map)
		fprintf(map, "%lx %lx %s\n", address, size, name);
	if (!name || !dump)
		return;
	if (with_lines)
		announce_lines(address, nops);
	announce(name, offset, size);
}

/* Its CFA is 8 above the stack pointer, then 16 after the push, then `bytes` more. */
static void announce_table(uint8_t bytes)
{
	static const uint8_t cie[24] = { 20, [8] = 1, 'z',  'R', 0, 1,	  0x78, 16,
					 1,  0x1b,    0x0c, 7,	 8, 0x90, 1 };
	const uint8_t steps[15] = { 0x41,	0x0e, 16,   0x86, 2,	0x44, 0x0e,
				    16 + bytes, 0x64, 0x0e, 16,	  0x41, 0x0e, 8 };
	const uint8_t huge[15] = { 0x08, 0xff, 0xff, 0xff, 0x3f };
	const uint8_t index[20] = { 1, 0x1b, 3, 0x3b };

	begin_record(4, 24 + 56 + sizeof(index));
	PUT(uint64_t, 56 + sizeof(index), sizeof(index), 0);
	fwrite(cie, sizeof(cie), 1, dump);
	PUT(int32_t, 28, 28, -32 - (FRAMELESS_BYTES + 7) / 8 * 8, FRAMELESS_BYTES);
	PUT(uint8_t, 0);
	fwrite(greedy ? huge : steps, sizeof(steps), 1, dump);
	fwrite(index, sizeof(index), 1, dump);
}

static void callee(void)
{
	for (volatile int i = 0; i < 0x20000; i++)
		;
}

/* Reading this code tells nothing of its frame, since the way out is a computed sum. */
static void frameless(const char *name, size_t offset, uint8_t bytes)
{
	/* clang-format off */
	uint8_t code[FRAMELESS_BYTES] = {
		0x55, 0x48, 0x83, 0xec, bytes,			/* push %rbp; sub $bytes,%rsp */
		0x31, 0xed,					/* xor %ebp,%ebp */
		0xb9, 0, 0, 4, 0, 0xff, 0xc9, 0x75, 0xfc,	/* the loop */
		0x48, 0xb8, [26] = 0xff, 0xd0,			/* mov $callee,%rax; call *%rax */
		0xb8, bytes / 2, 0, 0, 0, 0x01, 0xc0,		/* mov $half,%eax; add %eax,%eax */
		0x90, 0x90, 0x90, 0x48, 0x01, 0xc4,		/* add %rax,%rsp */
		0x5d, 0xc3,					/* pop %rbp; ret */
	};
	/* clang-format on */

	memcpy(code + 18, &(void (*)(void)){ callee }, 8);
	memcpy(writable + offset, code, sizeof(code));
	if (with_tables)
		announce_table(bytes);
	announce(name, offset, sizeof(code));
}

static void move(size_t from, size_t to)
{
	uint64_t base = (uintptr_t)CODE;

	memcpy(writable + to, CODE + from, sizes[from / SLOT]);
	begin_record(1, 48);
	PUT(uint32_t, getpid(), getpid());
	PUT(uint64_t, base + to, base + from, base + to, sizes[from / SLOT], 0);
}

static void run(size_t offset, double seconds)
{
	fflush(NULL);
	for (double end = thread_seconds() + seconds; thread_seconds() < end;)
		((void (*)(void))(CODE + offset))();
}

static void many(size_t count)
{
	for (size_t i = 0; i < count; i++) {
		char name[32];

		sprintf(name, "function_%zu", i);
		load(name, i * SLOT, 0);
	}
	for (size_t i = 0; i < 10; i++)
		run(i * (count / 10) * SLOT, 0.01);
}

static void go_to_cpu(size_t number)
{
	cpu_set_t cpus = { 0 };

	CPU_SET(number, &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
}

static void go_on_in_child(void)
{
	fflush(NULL);
	if (fork()) {
		wait(NULL);
		exit(0);
	}
}

static void wait_for_input(void)
{
	printf("%d\n", getpid());
	fflush(NULL);
	getchar();
}

/* Returns how many of the words after the command it took. */
static int obey(char **words)
{
#define IS(command) !strcmp(words[0], command)
#define NUMBER(n) strtoul(words[n], NULL, 0)
	if (IS("map"))
		return open_map(words[1]), 1;
	if (IS("load"))
		return load(words[1], NUMBER(2), NUMBER(3)), 3;
	if (IS("frameless"))
		return frameless(words[1], NUMBER(2), NUMBER(3)), 3;
	if (IS("quiet"))
		return load(NULL, NUMBER(1), 0), 1;
	if (IS("move"))
		return move(NUMBER(1), NUMBER(2)), 2;
	if (IS("many"))
		return many(NUMBER(1)), 1;
	if (IS("cpu"))
		return go_to_cpu(NUMBER(1)), 1;
	if (IS("run"))
		return run(NUMBER(1), atof(words[2])), 2;
	if (IS("dump"))
		open_dump();
	else if (IS("memfd"))
		map_twice();
	else if (IS("lines"))
		with_lines = 1;
	else if (IS("untabled"))
		with_tables = 0;
	else if (IS("greedy"))
		greedy = 1;
	else if (IS("fork"))
		go_on_in_child();
	else if (IS("wait"))
		wait_for_input();
	else if (!IS("exec") || fflush(NULL) || execv("/proc/self/exe", words))
		exit(2);
	return 0;
}

int main(int count, char **words)
{
	must_map(CODE, CODE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1);
	for (words++; *words; words++)
		words += obey(words);
	return 0;
}
