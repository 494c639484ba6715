/* The module's contract spoken directly, with no part of sepctl between the test and the module. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <linux/genetlink.h>
#include <sep/ring.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define must(condition) \
	((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %m\n", __FILE__, __LINE__), exit(1)))

struct message {
	struct nlmsghdr header;
	struct genlmsghdr generic;
	char attributes[32768];
};

struct client {
	int socket, device;
	uint16_t family;
	uint32_t cpu_count;
	struct sep_core_type types[SEP_MAX_CORE_TYPES];
	unsigned type_count;
	char reason[256]; /* for the last refusal */
};

static inline void begin(struct message *message, uint16_t family, uint8_t command)
{
	message->header =
		(struct nlmsghdr){ NLMSG_LENGTH(GENL_HDRLEN), family, NLM_F_REQUEST | NLM_F_ACK };
	message->generic = (struct genlmsghdr){ command, SEP_ABI_VERSION };
}

static inline void put(struct message *message, uint16_t type, const void *bytes, size_t size)
{
	struct nlattr *attribute = (void *)((char *)message + message->header.nlmsg_len);

	*attribute = (struct nlattr){ NLA_HDRLEN + size, type };
	memcpy(attribute + 1, bytes, size);
	message->header.nlmsg_len += NLA_ALIGN(attribute->nla_len);
}

/* Copies an attribute out of a message whose attributes begin `skip` bytes in. Returns its size. */
static inline size_t get(const struct message *message, size_t skip, uint16_t type, void *to)
{
	for (size_t at = NLMSG_LENGTH(skip); at < message->header.nlmsg_len;) {
		const struct nlattr *attribute = (const void *)((const char *)message + at);

		if (attribute->nla_type == type) {
			memcpy(to, attribute + 1, attribute->nla_len - NLA_HDRLEN);
			return attribute->nla_len - NLA_HDRLEN;
		}
		at += NLA_ALIGN(attribute->nla_len);
	}
	return 0;
}

/* Returns an errno. A reply, if there is one, replaces the request. */
static inline int ask(struct client *client, struct message *message)
{
	static __thread struct message answer;

	if (send(client->socket, message, message->header.nlmsg_len, 0) < 0)
		return errno;
	for (;;) {
		if (recv(client->socket, &answer, sizeof(answer), 0) < 0)
			return errno;
		if (answer.header.nlmsg_type == NLMSG_ERROR)
			break;
		memcpy(message, &answer, answer.header.nlmsg_len);
	}
	*client->reason = 0;
	get(&answer, sizeof(struct nlmsgerr), NLMSGERR_ATTR_MSG, client->reason);
	return -((struct nlmsgerr *)NLMSG_DATA(&answer))->error;
}

static inline void begin_command(struct client *client, struct message *message, uint8_t command)
{
	begin(message, client->family, command);
	put(message, SEP_ATTR_DEVICE, &client->device, sizeof(client->device));
}

static inline int command(struct client *client, uint8_t which)
{
	struct message message;

	begin_command(client, &message, which);
	return ask(client, &message);
}

static inline int configure(struct client *client, const struct sep_config *config,
			    const struct sep_assignment *assignments, size_t count)
{
	struct message message;

	begin_command(client, &message, SEP_CMD_CONFIGURE);
	put(&message, SEP_ATTR_CONFIG, config, sizeof(*config));
	put(&message, SEP_ATTR_ASSIGNMENTS, assignments, count * sizeof(*assignments));
	return ask(client, &message);
}

/* Returns the errno of SEP_CMD_INFO, or ENOENT if the module is not loaded. */
static inline int connect_client(struct client *client)
{
	struct message message;
	int on = 1, error;

	*client = (struct client){ socket(AF_NETLINK, SOCK_RAW, NETLINK_GENERIC), -1 };
	setsockopt(client->socket, SOL_NETLINK, NETLINK_EXT_ACK, &on, sizeof(on));
	setsockopt(client->socket, SOL_NETLINK, NETLINK_CAP_ACK, &on, sizeof(on));
	begin(&message, GENL_ID_CTRL, CTRL_CMD_GETFAMILY);
	put(&message, CTRL_ATTR_FAMILY_NAME, SEP_FAMILY_NAME, sizeof(SEP_FAMILY_NAME));
	if ((error = ask(client, &message)))
		return error;
	get(&message, GENL_HDRLEN, CTRL_ATTR_FAMILY_ID, &client->family);
	begin(&message, client->family, SEP_CMD_INFO);
	if ((error = ask(client, &message)))
		return error;
	get(&message, GENL_HDRLEN, SEP_ATTR_CPU_COUNT, &client->cpu_count);
	client->type_count = get(&message, GENL_HDRLEN, SEP_ATTR_CORE_TYPES, client->types) /
			     sizeof(*client->types);
	return 0;
}

static inline struct sep_config usual_config(uint32_t ring_bytes)
{
	struct sep_config config = { SEP_WANT_REGISTERS, ring_bytes, 16, 64, 1, 4000 };

	memset(config.cpus, 0xff, sizeof(config.cpus));
	return config;
}

/* Cycles, in user and kernel mode, on the first general counter. */
static inline struct sep_assignment usual_assignment(const struct client *client, uint64_t period)
{
	const struct sep_pmu_info *pmu = &client->types->pmu;

	return (struct sep_assignment){ .code = pmu->vendor == SEP_VENDOR_INTEL ? 0x3c : 0x76,
					.period = period,
					.core_type = pmu->core_type,
					.flags = SEP_EVENT_USER | SEP_EVENT_KERNEL };
}

static inline void *map_controls(const struct client *client)
{
	return mmap(NULL, (size_t)client->cpu_count * SEP_CONTROL_BYTES, PROT_READ | PROT_WRITE,
		    MAP_SHARED, client->device, 0);
}

static inline struct sep_ring_control *control_of(void *controls, uint32_t cpu)
{
	return (void *)((char *)controls + (size_t)cpu * SEP_CONTROL_BYTES);
}
