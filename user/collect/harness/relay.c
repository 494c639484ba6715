#include "collect/harness/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "system/file.h"
#include "system/rights.h"

enum { LONGEST_LINE = 4096, STREAMS = 2, PIPE_BYTES = 1 << 16 };

struct stream {
	int theirs, ours, onward;
	char line[LONGEST_LINE];
	size_t length;
	uint64_t began;
	enum { PLAIN, ESCAPED, IN_SEQUENCE } state; /* colours are left out of lines */
};

struct relay {
	struct stream streams[STREAMS];
	line_reader *read;
	void *context;
	GMutex passing;
	GThread *thread;
	int stop;
};

static void end_line(struct relay *relay, struct stream *stream, uint64_t now)
{
	stream->line[stream->length] = '\0';
	if (stream->length)
		relay->read(relay->context,
			    &(struct output_line){ stream->line, stream->began, now });
	stream->length = 0;
}

static void take_byte(struct relay *relay, struct stream *stream, char byte, uint64_t now)
{
	if (byte == '\n' || byte == '\r') {
		stream->state = PLAIN;
		end_line(relay, stream, now);
	} else if (byte == '\033') {
		stream->state = ESCAPED;
	} else if (stream->state == ESCAPED) {
		stream->state = byte == '[' || byte == '(' ? IN_SEQUENCE : PLAIN;
	} else if (stream->state == IN_SEQUENCE) {
		stream->state = byte >= '@' ? PLAIN : IN_SEQUENCE;
	} else if (stream->length < LONGEST_LINE - 1) {
		stream->began = stream->length ? stream->began : now;
		stream->line[stream->length++] = byte;
	}
}

static bool write_all(int fd, const char *bytes, size_t size)
{
	for (ssize_t written; size; bytes += written, size -= written) {
		while ((written = write(fd, bytes, size)) < 0 && errno == EAGAIN)
			poll(&(struct pollfd){ fd, POLLOUT }, 1, -1);
		if (written < 0)
			return false;
	}
	return true;
}

/* Returns whether there was anything. */
static bool pass_on(struct relay *relay, struct stream *stream)
{
	char bytes[PIPE_BYTES];
	ssize_t size = read(stream->ours, bytes, sizeof(bytes));
	uint64_t now = clock_now();

	for (ssize_t i = 0; i < size; i++)
		take_byte(relay, stream, bytes[i], now);
	/* The command finds out at its next write. */
	if (size > 0 && !write_all(stream->onward, bytes, size)) {
		if (errno != EPIPE)
			say("cannot pass on the command's output: %s", g_strerror(errno));
		file_close(&stream->ours);
	}
	return size > 0;
}

static void *run(void *context)
{
	struct relay *relay = context;

	for (;;) {
		struct pollfd news[] = { { relay->streams[0].ours, POLLIN },
					 { relay->streams[1].ours, POLLIN },
					 { relay->stop, POLLIN } };

		if (poll(news, G_N_ELEMENTS(news), -1) > 0 && news[STREAMS].revents)
			return NULL;
		g_mutex_lock(&relay->passing);
		for (int i = STREAMS; i--;)
			pass_on(relay, &relay->streams[i]);
		g_mutex_unlock(&relay->passing);
	}
}

static bool open_stream(struct stream *stream)
{
	struct termios settings;
	struct winsize size = { 0 };
	int ends[2];

	if (!tcgetattr(stream->onward, &settings)) {
		settings.c_oflag &= ~OPOST;
		ioctl(stream->onward, TIOCGWINSZ, &size);
		if (openpty(&ends[0], &ends[1], NULL, &settings, &size))
			return false;
	} else if (pipe(ends)) {
		return false;
	}
	stream->ours = ends[0];
	stream->theirs = ends[1];
	return !fcntl(ends[0], F_SETFD, FD_CLOEXEC) && !fcntl(ends[1], F_SETFD, FD_CLOEXEC) &&
	       !fcntl(ends[0], F_SETFL, O_NONBLOCK);
}

static bool is_same_file(int a, int b)
{
	struct stat first, second;

	return !fstat(a, &first) && !fstat(b, &second) && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

struct relay *relay_open(int streams[3], line_reader *read, void *context, GError **error)
{
	struct relay *relay = g_new(struct relay, 1);
	/* One stream keeps the order of what goes to one place. */
	int count = is_same_file(streams[STDOUT_FILENO], streams[STDERR_FILENO]) ? 1 : STREAMS;

	*relay = (struct relay){ .streams = { { -1, -1, streams[STDOUT_FILENO] },
					      { -1, -1, streams[STDERR_FILENO] } },
				 .read = read,
				 .context = context,
				 .stop = eventfd(0, EFD_CLOEXEC) };
	if (relay->stop < 0 || !open_stream(&relay->streams[0]) ||
	    (count > 1 && !open_stream(&relay->streams[1]))) {
		error_set_from_errno(error, "cannot read the command's output");
		relay_close(relay);
		return NULL;
	}
	streams[STDOUT_FILENO] = relay->streams[0].theirs;
	streams[STDERR_FILENO] = relay->streams[count - 1].theirs;
	relay->thread = g_thread_new("sep-relay", run, relay);
	return relay;
}

void relay_catch_up(struct relay *relay)
{
	enum { MOST_READS = 64 }; /* another process may never stop writing */

	g_mutex_lock(&relay->passing);
	for (int i = STREAMS; i--;) {
		for (int reads = 0; reads < MOST_READS && pass_on(relay, &relay->streams[i]);)
			reads++;
		end_line(relay, &relay->streams[i], clock_now());
	}
	g_mutex_unlock(&relay->passing);
}

static void leave_to_cat(const struct stream *stream)
{
	struct pollfd hangup = { stream->ours, POLLIN };

	if (stream->ours < 0 || (poll(&hangup, 1, 0) == 1 && hangup.revents == POLLHUP))
		return;

	AUTO_CLOSE int onward = fcntl(stream->onward, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

	fcntl(stream->ours, F_SETFL, 0);
	g_spawn_async_with_fds("/", (char *[]){ "/bin/cat", NULL }, NULL,
			       G_SPAWN_STDERR_TO_DEV_NULL, rights_drop, NULL, NULL, stream->ours,
			       onward, -1, NULL);
}

void relay_close(struct relay *relay)
{
	if (relay->thread) {
		eventfd_write(relay->stop, 1);
		g_thread_join(relay->thread);
		relay_catch_up(relay);
	}
	for (int i = 0; i < STREAMS; i++) {
		file_close(&relay->streams[i].theirs);
		leave_to_cat(&relay->streams[i]);
		file_close(&relay->streams[i].ours);
	}
	file_close(&relay->stop);
	g_mutex_clear(&relay->passing);
	g_free(relay);
}
