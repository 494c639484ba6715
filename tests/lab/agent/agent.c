/*
 * The guest's first process. It mounts the root, read-only so that a snapshot needs no disk state,
 * and then runs the commands that the host sends over a virtio port.
 *
 * Both directions carry frames: a kind, a size, and that many bytes. A request is the directory
 * and the arguments, each ended by a zero byte. seplab/agent.py is the other end.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum kind { REQUEST, OUTPUT, ERRORS, STATUS };
enum { CHUNK = 16384, RETRY_MICROSECONDS = 2000, CANNOT_RUN = 127, SIGNALLED = 128 };

struct header {
	uint32_t kind, size;
};

static int port;

static void load_modules(void)
{
	glob_t found;

	glob("/*.ko", 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		int module = open(found.gl_pathv[i], O_RDONLY);

		/* A processor-specific driver declines other processors. */
		if (syscall(SYS_finit_module, module, "", 0) && errno != ENODEV)
			err(1, "%s", found.gl_pathv[i]);
		close(module);
		unlink(found.gl_pathv[i]);
	}
}

static void mount_at(const char *source, const char *path, const char *type, unsigned long flags)
{
	mkdir(path, 0755);
	if (mount(source, path, type, flags, NULL))
		err(1, "mounting %s", path);
}

static void enter_root(void)
{
	mount_at("dev", "/dev", "devtmpfs", 0);
	mount_at("/dev/vda", "/new", "ext4", MS_RDONLY);
	mount_at("/dev", "/new/dev", NULL, MS_MOVE);
	if (chdir("/new") || mount(".", "/", NULL, MS_MOVE, NULL) || chroot("."))
		err(1, "entering the root");
	mount_at("proc", "/proc", "proc", 0);
	mount_at("sys", "/sys", "sysfs", 0);
	mount_at("debug", "/sys/kernel/debug", "debugfs", 0);
	mount_at("tracing", "/sys/kernel/tracing", "tracefs", 0);
	mount_at("cgroup", "/sys/fs/cgroup", "cgroup2", 0);
	mount_at("run", "/run", "tmpfs", 0);
	mount_at("shm", "/dev/shm", "tmpfs", 0);
	mount_at("pts", "/dev/pts", "devpts", 0);
	if (chmod("/run", 0755) || symlink("/proc/self/fd", "/dev/fd") ||
	    symlink("fd/0", "/dev/stdin") || symlink("fd/1", "/dev/stdout") ||
	    symlink("fd/2", "/dev/stderr") || sethostname("lab", strlen("lab")))
		err(1, "preparing the root");
}

/* The port appears late at boot, and is replaced on waking from suspend. */
static void open_port(void)
{
	glob_t found;

	while (glob("/dev/vport*", 0, NULL, &found) ||
	       (port = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC)) < 0)
		usleep(RETRY_MICROSECONDS);
	globfree(&found);
}

static void transfer(void *data, size_t size, bool sending)
{
	for (char *at = data; size;) {
		ssize_t done = sending ? write(port, at, size) : read(port, at, size);

		if (done > 0) {
			at += done;
			size -= done;
			continue;
		}
		usleep(RETRY_MICROSECONDS);
		if (done < 0 && errno != EINTR) {
			close(port);
			open_port();
		}
	}
}

static void send_frame(enum kind kind, const void *data, uint32_t size)
{
	struct {
		struct header header;
		char data[CHUNK];
	} frame;

	frame.header = (struct header){ kind, size };
	memcpy(frame.data, data, size);
	transfer(&frame, sizeof(frame.header) + size, true);
}

static _Noreturn void execute(char *request, size_t size, int output, int errors)
{
	char **words = calloc(size + 2, sizeof(*words));

	for (size_t at = 0, count = 0; at < size; at += strlen(request + at) + 1)
		words[count++] = request + at;
	if (!words[0] || !words[1])
		errx(CANNOT_RUN, "a request needs a directory and a command");
	setsid();
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	dup2(output, STDOUT_FILENO);
	dup2(errors, STDERR_FILENO);
	if (chdir(words[0]))
		err(CANNOT_RUN, "%s", words[0]);
	execvp(words[1], words + 1);
	err(CANNOT_RUN, "%s", words[1]);
}

/* Passes on what is in the pipe now. */
static void forward(enum kind kind, int pipe)
{
	char data[CHUNK];
	int waiting = 0;

	ioctl(pipe, FIONREAD, &waiting);
	for (ssize_t size; waiting > 0 && (size = read(pipe, data, sizeof(data))) > 0;
	     waiting -= (int)size)
		send_frame(kind, data, size);
}

/* What a command leaves in the background may go on writing, and must not die of it. */
static void discard(int pipe)
{
	struct pollfd end = { pipe };
	char data[CHUNK];

	if (!poll(&end, 1, 0) && !fork()) {
		close(port);
		while (read(pipe, data, sizeof(data)) > 0)
			continue;
		_exit(0);
	}
	close(pipe);
}

static int relay(pid_t child, int output, int errors)
{
	int process = (int)syscall(SYS_pidfd_open, child, 0);
	struct pollfd watched[] = { { process, POLLIN }, { output, POLLIN }, { errors, POLLIN } };
	int status;

	while (!watched[0].revents) {
		poll(watched, 3, -1);
		forward(OUTPUT, output);
		forward(ERRORS, errors);
		for (int i = OUTPUT; i <= ERRORS; i++)
			if (watched[i].revents & POLLHUP)
				watched[i].fd = -1;
	}
	close(process);
	waitpid(child, &status, 0);
	return WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED + WTERMSIG(status);
}

static void serve_request(void)
{
	int output[2], errors[2];
	struct header header;

	transfer(&header, sizeof(header), false);
	char *request = malloc(header.size);

	transfer(request, header.size, false);
	if (pipe2(output, O_CLOEXEC) || pipe2(errors, O_CLOEXEC))
		err(1, "pipe");
	/* So that another user's /dev/stdout can be opened. */
	fchmod(output[1], 0666);
	fchmod(errors[1], 0666);
	pid_t child = fork();

	if (!child)
		execute(request, header.size, output[1], errors[1]);
	free(request);
	close(output[1]);
	close(errors[1]);
	int status = relay(child, output[0], errors[0]);

	send_frame(STATUS, &status, sizeof(status));
	discard(output[0]);
	discard(errors[0]);
}

int main(void)
{
	int ready = 0;

	load_modules();
	enter_root();
	clearenv();
	setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", 1);
	setenv("HOME", "/root", 1);
	setenv("LANG", "C.UTF-8", 1);
	/* The first process only reaps orphans, so that a killed daemon is gone at once. */
	if (fork())
		for (;;)
			wait(NULL);
	open_port();
	send_frame(STATUS, &ready, sizeof(ready));
	for (;;)
		serve_request();
}
