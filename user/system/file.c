#include "system/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/error.h"

void file_close(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

bool file_write(int fd, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written =
			TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, size - done));

		if (written < 0)
			return false;
		done += written;
	}
	return true;
}

char *file_text(const char *path_format, ...)
{
	char *text;
	g_autofree char *path = FORMATTED(path_format);

	return g_file_get_contents(path, &text, NULL, NULL) ? g_strchomp(text) : NULL;
}

int64_t file_number(const char *path, int64_t otherwise)
{
	g_autofree char *text = file_text("%s", path);

	return text && *text ? g_ascii_strtoll(text, NULL, 10) : otherwise;
}

bool file_read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = TEMP_FAILURE_RETRY(
			pread(fd, (char *)bytes + done, size - done, offset + done));

		if (!got)
			errno = ENODATA;
		if (got <= 0)
			return false;
		done += got;
	}
	return true;
}

int file_reopen_regular(int handle)
{
	struct stat status;
	char path[32];

	if (fstat(handle, &status))
		return -1;
	if (!S_ISREG(status.st_mode)) {
		errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
		return -1;
	}
	g_snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int file_open_regular(const char *path)
{
	AUTO_CLOSE int handle = open(path, O_PATH | O_CLOEXEC);

	return handle < 0 ? -1 : file_reopen_regular(handle);
}

struct rlimit file_limit_raise(void)
{
	struct rlimit before = { 0 };

	getrlimit(RLIMIT_NOFILE, &before);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ before.rlim_max, before.rlim_max });
	return before;
}

void file_limit_restore(const struct rlimit *before)
{
	setrlimit(RLIMIT_NOFILE, before);
}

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

uint8_t *file_map_reserve(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

uint8_t *file_map_over(void *memory, int fd, uint64_t offset, size_t size)
{
	const struct sigaction guard = { .sa_sigaction = supply_zeros, .sa_flags = SA_SIGINFO };
	size_t within = offset % FILE_MAP_PAGE;

	sigaction(SIGBUS, &guard, NULL);
	if (mmap(memory, within + size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd,
		 (off_t)(offset - within)) == MAP_FAILED)
		return NULL;
	return (uint8_t *)memory + within;
}
