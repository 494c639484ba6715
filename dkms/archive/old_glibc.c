/* What sepctl and its libraries take from glibc 2.29 to 2.36, for the archive that runs on 2.28. */
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef int main_function(int argc, char **argv, char **environment);
typedef void constructor(int argc, char **argv, char **environment);

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
extern constructor _init, *__init_array_start[], *__init_array_end[];

typedef int start_function(main_function *main, int argc, char **argv, constructor *init,
			   void (*fini)(void), void (*loader_fini)(void), void *stack_end);
start_function __real___libc_start_main, __wrap___libc_start_main;

static void construct(int argc, char **argv, char **environment)
{
	_init(argc, argv, environment);
	for (constructor **each = __init_array_start; each != __init_array_end; each++)
		(*each)(argc, argv, environment);
}

/* Before 2.34, a program ran its own constructors. Later versions still let it. */
int __wrap___libc_start_main(main_function *main, int argc, char **argv, constructor *init,
			     void (*fini)(void), void (*loader_fini)(void), void *stack_end)
{
	return __real___libc_start_main(main, argc, argv, construct, fini, loader_fini, stack_end);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

int fstatat(int directory, const char *path, struct stat *status, int flags)
{
	return syscall(SYS_newfstatat, directory, path, status, flags);
}

int stat(const char *path, struct stat *status)
{
	return fstatat(AT_FDCWD, path, status, 0);
}

int lstat(const char *path, struct stat *status)
{
	return fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

int fstat(int fd, struct stat *status)
{
	return syscall(SYS_fstat, fd, status);
}

/* On x86-64 the two structures are one. */
int stat64(const char *path, struct stat64 *status)
{
	return stat(path, (struct stat *)status);
}

int lstat64(const char *path, struct stat64 *status)
{
	return lstat(path, (struct stat *)status);
}

int fstat64(int fd, struct stat64 *status)
{
	return fstat(fd, (struct stat *)status);
}

pid_t gettid(void)
{
	return syscall(SYS_gettid);
}

int close_range(unsigned first, unsigned last, int flags)
{
	return syscall(SYS_close_range, first, last, flags);
}

void closefrom(int first)
{
	/* The kernel has had that call since 5.9. */
	if (close_range(first, ~0U, 0))
		for (int fd = first, limit = getdtablesize(); fd < limit; fd++)
			close(fd);
}

int pidfd_open(pid_t process, unsigned flags)
{
	return syscall(SYS_pidfd_open, process, flags);
}

int fsopen(const char *type, unsigned flags)
{
	return syscall(SYS_fsopen, type, flags);
}

int fsconfig(int fd, unsigned command, const char *key, const void *value, int more)
{
	return syscall(SYS_fsconfig, fd, command, key, value, more);
}

int fsmount(int fd, unsigned flags, unsigned attributes)
{
	return syscall(SYS_fsmount, fd, flags, attributes);
}
