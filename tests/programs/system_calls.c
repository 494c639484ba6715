/* Spends its time in known system calls, each from a function of its own. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "spin.h"

#define REPEATER(name, work)                                                        \
	__attribute__((noipa)) void in_##name(void)                                 \
	{                                                                           \
		for (double end = thread_seconds() + 0.04; thread_seconds() < end;) \
			for (int i = 0; i < 2000; i++)                              \
				work;                                               \
	}

static char buffer[4096];
static int zero;

REPEATER(read, syscall(SYS_read, zero, buffer, sizeof(buffer)))
REPEATER(pread64, syscall(SYS_pread64, zero, buffer, sizeof(buffer), 0))
REPEATER(fstat, syscall(SYS_fstat, zero, buffer))
REPEATER(uname, syscall(SYS_uname, buffer))
REPEATER(getrandom, syscall(SYS_getrandom, buffer, 256, 0))
REPEATER(openat, syscall(SYS_openat, AT_FDCWD, "/no/such/file", O_RDONLY))
SPINNER(in_none)

__attribute__((noipa)) void in_faults(void)
{
	enum { BYTES = 64 << 20 };
	volatile char *pages =
		mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (int at = 0; at < BYTES; at += 4096)
		pages[at] = 1;
}

int main(void)
{
	zero = open("/dev/zero", O_RDONLY);
	in_read();
	in_pread64();
	in_fstat();
	in_uname();
	in_getrandom();
	in_openat();
	in_faults();
	in_none(0.04);
	return 0;
}
