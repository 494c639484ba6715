#include "system/file_map.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { FAULT_WAS_WRITE = 1 << 1 };

static void supply_zeros(int number, siginfo_t *fault, void *context)
{
	const ucontext_t *state = context;
	void *page = (void *)((uintptr_t)fault->si_addr & -(uintptr_t)FILE_MAP_PAGE);

	if (fault->si_code == BUS_ADRERR &&
	    !(state->uc_mcontext.gregs[REG_ERR] & FAULT_WAS_WRITE) &&
	    mmap(page, FILE_MAP_PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
		    page)
		return;
	signal(SIGBUS, SIG_DFL);
	raise(SIGBUS);
}

static void install_guard(void)
{
	sigaction(SIGBUS,
		  &(struct sigaction){ .sa_sigaction = supply_zeros, .sa_flags = SA_SIGINFO },
		  NULL);
}

uint8_t *file_map_reserve(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

uint8_t *file_map_over(void *memory, int fd, uint64_t offset, size_t size)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	size_t within = offset % FILE_MAP_PAGE;

	pthread_once(&once, install_guard);
	if (mmap(memory, within + size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd,
		 (off_t)(offset - within)) == MAP_FAILED)
		return NULL;
	return (uint8_t *)memory + within;
}
