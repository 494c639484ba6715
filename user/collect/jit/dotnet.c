/* .NET: asked to describe its code through its diagnostics socket, or else by its environment. */
#include <limits.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/jit/runtime.h"
#include "system/file.h"
#include "system/host.h"

#define DOTNET_PROVIDER "Microsoft-Windows-DotNETRuntime"
enum {
	DOTNET_LOADER_EVENTS = 0x8,
	DOTNET_CODE_EVENTS = DOTNET_LOADER_EVENTS | 0x10 /* methods */ | 0x20000 /* IL maps */,
	DOTNET_EVENT_LEVEL = 5,
};

/* The command set in the low byte, the command in the high one. */
enum command {
	STOP_TRACING = 0x0102,
	COLLECT_TRACING = 0x0302,
	REPLY_OK = 0x00ff,
};
enum { BUFFER_MEGABYTES = 64, FORMAT_NETTRACE = 1 };

/* How long a starting runtime may take to make its socket, and a stream to end. */
#define START_PATIENCE (3 * SECOND)
#define STOP_PATIENCE (10 * SECOND)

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
	char socket[NAME_MAX + 1];
};

struct trace {
	int stream;
	uint64_t id;
	uint32_t file; /* of the attachment */
};

/* Each command takes a connection of its own. */
static int send_command(const struct client *client, enum command command, const void *payload,
			size_t size)
{
	struct message_head head = { .magic = "DOTNET_IPC_V1",
				     .size = sizeof(head) + size,
				     .command = command };
	struct iovec parts[] = { { &head, sizeof(head) }, { (void *)payload, size } };
	int fd = guarded_connect(client->directory, client->socket, client->attachment->host);

	if (sendmsg(fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, MSG_NOSIGNAL) !=
	    head.size)
		file_close(&fd);
	return fd;
}

static bool receive_reply(int fd, uint64_t *id)
{
	struct message_head head;

	if (recv(fd, &head, sizeof(head), MSG_WAITALL) != sizeof(head) || head.command != REPLY_OK)
		return false;
	return recv(fd, id, sizeof(*id), MSG_WAITALL) == sizeof(*id);
}

/* With `rundown` it hears nothing until it stops, and then of all the code that there is. */
static bool trace_start(const struct client *client, struct trace *trace, bool rundown)
{
	struct trace_request request = { .buffer_megabytes = BUFFER_MEGABYTES,
					 .format = FORMAT_NETTRACE,
					 .rundown = rundown,
					 .provider_count = 1,
					 .keywords = rundown ? DOTNET_LOADER_EVENTS
							     : DOTNET_CODE_EVENTS,
					 .level = DOTNET_EVENT_LEVEL,
					 .name_length = sizeof(DOTNET_PROVIDER),
					 .name = u"" DOTNET_PROVIDER };

	trace->stream = send_command(client, COLLECT_TRACING, &request, sizeof(request));
	if (!receive_reply(trace->stream, &trace->id)) {
		file_close(&trace->stream);
		return false;
	}
	trace->file = attachment_add_file(client->attachment, SIDE_NETTRACE, 0);
	return true;
}

static bool trace_receive(const struct client *client, struct trace *trace)
{
	uint8_t bytes[1 << 16];
	ssize_t size = recv(trace->stream, bytes, sizeof(bytes), 0);

	return size > 0 && attachment_append(client->attachment, trace->file, bytes, size);
}

/* The reply comes only once the stream has been read to its end. */
static void trace_stop(const struct client *client, struct trace *trace)
{
	AUTO_CLOSE int control = send_command(client, STOP_TRACING, &trace->id, sizeof(trace->id));
	uint64_t id, deadline = clock_now() + STOP_PATIENCE;

	while (trace_receive(client, trace) && clock_now() < deadline)
		;
	file_close(&trace->stream);
	receive_reply(control, &id);
}

/* Returns false once the runtime or the recording has ended. */
static bool follow_until(const struct client *client, struct trace *trace, uint64_t deadline)
{
	struct pollfd news[] = { { trace->stream, POLLIN },
				 { client->attachment->ending, POLLIN } };

	for (uint64_t now; (now = clock_now()) < deadline;)
		if (poll(news, G_N_ELEMENTS(news), (deadline - now) / MILLISECOND + 1) > 0 &&
		    (news[1].revents || !trace_receive(client, trace)))
			return false;
	return true;
}

/*
 * The runtime would write its code to a jitdump if asked, but .NET 8 then never stops. So it is
 * copied from memory, and from time to time, since the process may end first.
 */
static void follow(const struct client *client, struct trace *trace)
{
	g_autoptr(GBytes) code = NULL;
	uint64_t copied = 0;
	bool goes_on = true;

	for (int pause = FIRST_PAUSE_MS; goes_on; pause = attachment_next_pause(pause)) {
		goes_on = follow_until(client, trace, clock_now() + pause * MILLISECOND);

		uint64_t now = clock_now();
		GBytes *newer = memory_copy_code(client->attachment->host);

		if (newer) {
			g_bytes_unref(code);
			code = newer;
			copied = now;
		}
	}
	if (code)
		attachment_append(client->attachment,
				  attachment_add_file(client->attachment, SIDE_MEMORY, copied),
				  g_bytes_get_data(code, NULL), g_bytes_get_size(code));
}

/* The number after the pid depends on what the process saw in /proc, and dead sockets remain. */
static bool find_socket_and_start(struct client *client, struct trace *trace, uint64_t deadline)
{
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", client->directory);
	g_autofree char *prefix =
		g_strdup_printf("dotnet-diagnostic-%d-", client->attachment->host->own_pid);
	g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);

	for (const char *name;
	     directory && clock_now() < deadline && (name = g_dir_read_name(directory));) {
		g_strlcpy(client->socket, name, sizeof(client->socket));
		if (g_str_has_prefix(name, prefix) && trace_start(client, trace, false))
			return true;
	}
	return false;
}

/* A runtime that has just been loaded makes its socket within milliseconds. */
static bool start_when_ready(struct client *client, struct trace *trace)
{
	struct pollfd ending = { .fd = client->attachment->ending, .events = POLLIN };
	uint64_t deadline = clock_now() + START_PATIENCE;

	for (int round = 0; !find_socket_and_start(client, trace, deadline); round++)
		if (clock_now() >= deadline || poll(&ending, 1, 1 + round / 8))
			return false;
	return true;
}

/* Until it maps an assembly beside its core library, it has compiled none of the program. */
static bool is_still_starting(const struct host *host)
{
	g_autofree char *maps = host_text(host, "maps");

	return maps && strstr(maps, "/libcoreclr.so") &&
	       !g_regex_match_simple("(?<!/System.Private.CoreLib)\\.(dll|exe)", maps, G_REGEX_RAW,
				     0);
}

static bool has_diagnostics_off(const struct host *host)
{
	g_autofree char *environment = host_text(host, "environ");

	return environment && g_regex_match_simple("^(DOTNET|COMPlus)_EnableDiagnostics(_IPC)?=0$",
						   environment, G_REGEX_MULTILINE | G_REGEX_RAW, 0);
}

static const char *attach(struct attachment *attachment)
{
	g_autofree char *tmp = host_variable(attachment->host, "TMPDIR");
	AUTO_CLOSE int directory = guarded_find(attachment->host->root, tmp && *tmp ? tmp : "/tmp");
	struct client client = { .attachment = attachment, .directory = directory };
	struct trace live, past;

	if (has_diagnostics_off(attachment->host))
		return "DOTNET_EnableDiagnostics or DOTNET_EnableDiagnostics_IPC is 0; 'sepctl record --jit-env' names it all the same";
	if (directory < 0)
		return "its TMPDIR is missing, so it has no diagnostics socket; 'sepctl record --jit-env' needs none";
	/* The new is followed before the old is listed, so that nothing falls between them. */
	if (!start_when_ready(&client, &live))
		return "it ended first, or its diagnostics socket does not answer; 'sepctl record --jit-env' needs no socket";
	/* Listing takes the runtime more time than a short program does. */
	if (!is_still_starting(attachment->host) && trace_start(&client, &past, true))
		trace_stop(&client, &past);
	follow(&client, &live);
	trace_stop(&client, &live);
	return NULL;
}

static bool user_has_set(const struct collection *collection, const char *name)
{
	g_autofree char *usual = g_strconcat("DOTNET_", name, NULL);
	g_autofree char *older = g_strconcat("COMPlus_", name, NULL);

	return jit_settings_has(collection, usual) || jit_settings_has(collection, older);
}

/* A feature that the user has any setting for stays wholly theirs. */
static void prepare(struct jit_settings *settings, struct collection *collection,
		    const struct first_program *first)
{
	if (!collection->plan->jit_env || settings->side < 0)
		return;

	g_autofree char *path = g_build_filename(settings->side_path, "{pid}.nettrace", NULL);
	g_autofree char *events = g_strdup_printf("%s:%#x:%d", DOTNET_PROVIDER, DOTNET_CODE_EVENTS,
						  DOTNET_EVENT_LEVEL);

	if (!user_has_set(collection, "PerfMap")) {
		jit_settings_set(collection, "DOTNET_PerfMapEnabled", "2");
		jit_settings_set(collection, "DOTNET_PerfMapJitDumpPath", settings->side_path);
		/* .NET 10 breaks off its jitdump at the first whole block of stubs. */
		jit_settings_set(collection, "DOTNET_PerfMapStubGranularity", "2");
	}
	if (user_has_set(collection, "EnableEventPipe=") || user_has_set(collection, "EventPipe"))
		return;
	settings->asked[RUNTIME_dotnet] = SIDE_BIT(SIDE_NETTRACE);
	jit_settings_set(collection, "DOTNET_EnableEventPipe", "1");
	jit_settings_set(collection, "DOTNET_EventPipeOutputPath", path);
	jit_settings_set(collection, "DOTNET_EventPipeConfig", events);
	jit_settings_set(collection, "DOTNET_EventPipeOutputStreaming", "1");
	jit_settings_set(collection, "DOTNET_EventPipeRundown",
			 "0"); /* it would only repeat the stream */
}

static void look(struct jit_process *process)
{
	struct followed *trace = &process->files[SIDE_NETTRACE];
	g_autofree char *name = g_strdup_printf("%d.nettrace", process->host.own_pid);

	if (process->asked[RUNTIME_dotnet] && !process->hosts[RUNTIME_jvm] &&
	    followed_find(trace, process->settings->side, name, process->host.user, process->start))
		followed_adopt(trace);
}

const struct runtime_collector dotnet_collector = {
	.prepare = prepare,
	.look = look,
	.attach = attach,
	.described_by = SIDE_BIT(SIDE_NETTRACE),
	.attaches_at_start = true, /* it may end within a tenth of a second */
	.code_file = "/memfd:doublemapper",
};
