/* Asks a running .NET process, through its diagnostics socket, to describe its code. */
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "collect/jit/attachment.h"
#include "collect/jit/guarded.h"
#include "collect/jit/settings.h"

/* The command set in the low byte, the command in the high one. */
enum command {
	STOP_TRACING = 0x0102,
	COLLECT_TRACING = 0x0302,
	ENABLE_PERF_MAP = 0x0504,
	DISABLE_PERF_MAP = 0x0604,
	REPLY_OK = 0x00ff,
};
enum { BUFFER_MEGABYTES = 64, FORMAT_NETTRACE = 1, PERF_MAP_JITDUMP = 2 };

struct message_head {
	char magic[14];
	uint16_t size, command, spare;
};

struct trace_request {
	uint32_t buffer_megabytes, format;
	uint8_t rundown;
	uint32_t provider_count;
	uint64_t keywords;
	uint32_t level, name_length;
	uint16_t name[sizeof(DOTNET_PROVIDER)];
	uint32_t arguments_length;
} __attribute__((packed));

struct client {
	struct attachment *attachment;
	int directory;
	char *socket;
};

struct trace {
	int stream;
	uint64_t id;
	GByteArray *bytes;
};

/* Each command takes a connection of its own. */
static int send_command(const struct client *client, enum command command, const void *payload,
			size_t size)
{
	struct message_head head = { "DOTNET_IPC_V1", sizeof(head) + size, command };
	struct iovec parts[] = { { &head, sizeof(head) }, { (void *)payload, size } };
	int fd = guarded_connect(client->directory, client->socket, client->attachment->host->pid);

	if (sendmsg(fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, MSG_NOSIGNAL) !=
	    head.size)
		file_close(&fd);
	return fd;
}

static bool receive_reply(int fd, uint64_t *value)
{
	struct message_head head;

	if (recv(fd, &head, sizeof(head), MSG_WAITALL) != sizeof(head) || head.command != REPLY_OK)
		return false;

	size_t size = head.size - sizeof(head);

	*value = 0;
	return size <= sizeof(*value) && (!size || recv(fd, value, size, MSG_WAITALL) > 0);
}

static bool call(const struct client *client, enum command command, const void *payload,
		 size_t size)
{
	AUTO_CLOSE int fd = send_command(client, command, payload, size);
	uint64_t result;

	return receive_reply(fd, &result) && !result;
}

/* With `rundown` it hears nothing until it stops, and then of all the code that there is. */
static bool trace_start(const struct client *client, struct trace *trace, bool rundown)
{
	struct trace_request request = { BUFFER_MEGABYTES,
					 FORMAT_NETTRACE,
					 rundown,
					 1,
					 rundown ? DOTNET_LOADER_EVENTS : DOTNET_CODE_EVENTS,
					 DOTNET_EVENT_LEVEL,
					 sizeof(DOTNET_PROVIDER),
					 u"" DOTNET_PROVIDER };

	trace->stream = send_command(client, COLLECT_TRACING, &request, sizeof(request));
	if (!receive_reply(trace->stream, &trace->id)) {
		file_close(&trace->stream);
		return false;
	}
	trace->bytes = g_byte_array_new();
	return true;
}

static bool trace_receive(struct trace *trace)
{
	uint8_t bytes[1 << 16];
	ssize_t size = recv(trace->stream, bytes, sizeof(bytes), 0);

	if (size > 0)
		g_byte_array_append(trace->bytes, bytes, size);
	return size > 0 && trace->bytes->len < MOST_SIDE_FILE_BYTES;
}

/* The reply comes only once the stream has been read to its end. */
static void trace_stop(const struct client *client, struct trace *trace)
{
	AUTO_CLOSE int control = send_command(client, STOP_TRACING, &trace->id, sizeof(trace->id));
	uint64_t id;

	while (trace_receive(trace))
		;
	file_close(&trace->stream);
	receive_reply(control, &id);
	attachment_keep(client->attachment, SIDE_NETTRACE,
			g_byte_array_free_to_bytes(trace->bytes));
}

/* Only the jitdump has the code itself. It begins with all that there is, and then follows. */
static int dump_start(const struct client *client)
{
	const struct host *host = client->attachment->host;
	g_autofree char *chosen = host_variable(host, "DOTNET_PerfMapJitDumpPath")
					  ?: host_variable(host, "COMPlus_PerfMapJitDumpPath");
	g_autofree char *name = g_strdup_printf("jit-%d.dump", host->own_pid);
	AUTO_CLOSE int directory = guarded_find(host->root, chosen ?: "/tmp");

	if (client->attachment->has_side_files || directory < 0 ||
	    !call(client, ENABLE_PERF_MAP, &(uint32_t){ PERF_MAP_JITDUMP }, sizeof(uint32_t)))
		return -1;

	int fd = guarded_open(directory, name, host->user);

	guarded_remove(directory, name, fd);
	if (fd < 0)
		call(client, DISABLE_PERF_MAP, NULL, 0);
	return fd;
}

static void dump_stop(const struct client *client, int fd)
{
	if (fd < 0)
		return;
	call(client, DISABLE_PERF_MAP, NULL, 0);
	attachment_keep(client->attachment, SIDE_JITDUMP, guarded_read(fd, MOST_SIDE_FILE_BYTES));
	close(fd);
}

static void follow(const struct client *client, struct trace *trace)
{
	struct pollfd news[] = { { trace->stream, POLLIN },
				 { client->attachment->ending, POLLIN } };

	while (TEMP_FAILURE_RETRY(poll(news, G_N_ELEMENTS(news), -1)) > 0 && !news[1].revents &&
	       trace_receive(trace))
		;
}

const char *dotnet_attach(struct attachment *attachment)
{
	const struct host *host = attachment->host;
	g_autofree char *tmp = host_variable(host, "TMPDIR");
	g_autofree char *socket =
		g_strdup_printf("dotnet-diagnostic-%d-%" G_GUINT64_FORMAT "-socket", host->own_pid,
				host->start_ticks);
	AUTO_CLOSE int directory = guarded_find(host->root, tmp && *tmp ? tmp : "/tmp");
	struct client client = { attachment, directory, socket };
	struct trace live, past;

	/* The new is followed before the old is listed, so that nothing falls between them. */
	if (!trace_start(&client, &live, false))
		return "its diagnostics socket does not answer (is DOTNET_EnableDiagnostics 0?)";
	if (trace_start(&client, &past, true))
		trace_stop(&client, &past);

	int dump = dump_start(&client);

	follow(&client, &live);
	trace_stop(&client, &live);
	dump_stop(&client, dump);
	return NULL;
}
