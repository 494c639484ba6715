#include "collect/driver/driver.h"

#include <errno.h>
#include <netlink/genl/ctrl.h>
#include <netlink/genl/genl.h>
#include <sys/mman.h>

#include "collect/driver/load.h"
#include "events/processor.h"
#include "machine/watchdog.h"
#include "system/file.h"

enum { MULTIPLEX_MICROSECONDS = 4000 };

typedef struct nl_msg nl_msg_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nl_msg_t, nlmsg_free)

/* What came back for one request. */
struct answer {
	struct driver *driver;
	uint32_t version;
	bool claimed;
	uint32_t owner;
	bool acknowledged;
	int code; /* an errno */
	char reason[200];
};

static int on_info(struct nl_msg *message, void *context)
{
	struct answer *answer = context;
	struct driver *driver = answer->driver;
	struct genlmsghdr *header = genlmsg_hdr(nlmsg_hdr(message));
	struct nlattr *attribute;
	int left;

	nla_for_each_attr(attribute, genlmsg_attrdata(header, 0), genlmsg_attrlen(header, 0),
			  left) {
		int type = nla_type(attribute);

		if (type == SEP_ATTR_VERSION)
			answer->version = nla_get_u32(attribute);
		if (answer->version != SEP_ABI_VERSION)
			break;
		if (type == SEP_ATTR_CPU_COUNT) {
			driver->cpu_count = nla_get_u32(attribute);
		} else if (type == SEP_ATTR_OWNER) {
			answer->claimed = true;
			answer->owner = nla_get_u32(attribute);
		} else if (type == SEP_ATTR_CORE_TYPES && nla_len(attribute)) {
			array_resize(&driver->core_types,
				     nla_len(attribute) / sizeof(struct sep_core_type));
			nla_memcpy(driver->core_types.items, attribute,
				   driver->core_types.count * sizeof(struct sep_core_type));
		}
	}
	return NL_OK;
}

static int on_acknowledgement(struct nl_msg *message, void *context)
{
	((struct answer *)context)->acknowledged = true;
	return NL_STOP;
}

/* The reason follows the error, since the socket has asked not to get the request back. */
static int on_refusal(struct sockaddr_nl *sender, struct nlmsgerr *refusal, void *context)
{
	struct answer *answer = context;
	struct nlmsghdr *header = (void *)((char *)refusal - NLMSG_HDRLEN);
	struct nlattr *reason = nlmsg_find_attr(header, sizeof(*refusal), NLMSGERR_ATTR_MSG);

	answer->code = -refusal->error;
	if (reason)
		nla_strlcpy(answer->reason, reason, sizeof(answer->reason));
	return NL_STOP;
}

static struct nl_msg *new_request(const struct driver *driver, enum sep_command command,
				  size_t payload)
{
	struct nl_msg *request = nlmsg_alloc_size(payload + 256);

	if (!request)
		g_error("out of memory");
	genlmsg_put(request, NL_AUTO_PORT, NL_AUTO_SEQ, driver->family, 0, 0, command,
		    SEP_ABI_VERSION);
	nla_put_u32(request, SEP_ATTR_DEVICE, driver->device);
	return request;
}

static bool ask(struct driver *driver, struct nl_msg *request, struct answer *answer)
{
	*answer = (struct answer){ driver };
	nl_socket_modify_cb(driver->socket, NL_CB_VALID, NL_CB_CUSTOM, on_info, answer);
	nl_socket_modify_cb(driver->socket, NL_CB_ACK, NL_CB_CUSTOM, on_acknowledgement, answer);
	nl_socket_modify_err_cb(driver->socket, NL_CB_CUSTOM, on_refusal, answer);

	int result = nl_send_auto(driver->socket, request);

	/* A reply comes ahead of the acknowledgement, and nl_wait_for_ack would stop at that. */
	while (result >= 0 && !answer->acknowledged)
		result = nl_recvmsgs_default(driver->socket);
	if (result < 0 && !*answer->reason)
		g_strlcpy(answer->reason,
			  answer->code ? g_strerror(answer->code) : nl_geterror(result),
			  sizeof(answer->reason));
	return result >= 0;
}

static bool explain(const struct answer *answer, GError **error)
{
	switch (answer->code) {
	case EBUSY:
		return fail(error, "%s; `sepctl doctor` shows who holds the PMU", answer->reason);
	case ENOMEM:
		return fail(error, "%s; give a smaller --buffer-size, or fewer CPUs with -C",
			    answer->reason);
	case EPERM:
		return fail(error, "%s; run under sudo, or sample user code only (:u)",
			    answer->reason);
	default:
		return fail(error, "%s; try other options, or --source perf", answer->reason);
	}
}

static bool connect_socket(struct driver *driver, GError **error)
{
	int on = 1, result = -NLE_NOMEM;

	driver->socket = nl_socket_alloc();
	if (driver->socket && !(result = genl_connect(driver->socket)))
		result = driver->family = genl_ctrl_resolve(driver->socket, SEP_FAMILY_NAME);
	if (result < 0)
		return fail(error, "the module does not answer (%s); run `sudo rmmod sep`",
			    nl_geterror(result));
	setsockopt(nl_socket_get_fd(driver->socket), SOL_NETLINK, NETLINK_EXT_ACK, &on, sizeof(on));
	setsockopt(nl_socket_get_fd(driver->socket), SOL_NETLINK, NETLINK_CAP_ACK, &on, sizeof(on));
	return true;
}

static bool read_info(struct driver *driver, GError **error)
{
	g_autoptr(nl_msg_t) request = new_request(driver, SEP_CMD_INFO, 0);
	struct answer answer;

	if (!ask(driver, request, &answer))
		return explain(&answer, error);
	if (answer.version != SEP_ABI_VERSION)
		return fail(
			error,
			"the module speaks version %u and this sepctl version %u; install both from one release, and run `sudo rmmod sep`",
			answer.version, SEP_ABI_VERSION);
	if (!driver->core_types.count)
		return driver_fail_no_pmu(error);
	if (answer.claimed && answer.owner)
		return fail(
			error,
			"another collection is running, in process %u; end it with `sepctl stop`",
			answer.owner);
	return !answer.claimed ||
	       fail(error, "another collection is running, outside this container; wait for it");
}

struct driver *driver_open(GError **error)
{
	g_autoptr(driver_t) driver = g_new0(struct driver, 1);

	driver->device = driver_open_device(error);
	if (driver->device < 0 || !connect_socket(driver, error) || !read_info(driver, error))
		return NULL;
	return g_steal_pointer(&driver);
}

void driver_close(struct driver *driver)
{
	if (!driver)
		return;
	/* Closing would do it, but not while a child that has yet to exec shares the descriptor. */
	if (driver->rings)
		driver_command(driver, SEP_CMD_STOP, NULL);
	for (uint32_t cpu = 0; driver->rings && cpu < driver->cpu_count; cpu++)
		if (driver->rings[cpu])
			munmap((void *)driver->rings[cpu], 2 * (size_t)driver->ring_bytes);
	if (driver->controls)
		munmap(driver->controls, (size_t)driver->cpu_count * SEP_CONTROL_BYTES);
	file_close(&driver->device);
	settings_return(driver->watchdog);
	nl_socket_free(driver->socket);
	array_free(&driver->core_types);
	g_free(driver->rings);
	g_free(driver);
}

struct sep_config driver_default_config(void)
{
	struct sep_config config = { .ring_bytes = SEP_MIN_RING_BYTES,
				     .multiplex_us = MULTIPLEX_MICROSECONDS };

	memset(config.cpus, 0xff, sizeof(config.cpus));
	return config;
}

bool driver_claim(struct driver *driver, const struct sep_config *config,
		  const assignment_list *assignments, GError **error)
{
	size_t bytes = assignments->count * sizeof(*assignments->items);
	g_autoptr(nl_msg_t) request =
		new_request(driver, SEP_CMD_CONFIGURE, sizeof(*config) + bytes);
	struct answer answer;

	nla_put(request, SEP_ATTR_CONFIG, sizeof(*config), config);
	nla_put(request, SEP_ATTR_ASSIGNMENTS, bytes, assignments->items);
	if (!watchdog_suspend(&driver->watchdog, error))
		return false;
	if (!ask(driver, request, &answer))
		return explain(&answer, error);
	driver->ring_bytes = config->ring_bytes;
	driver->rings = g_new0(const uint8_t *, driver->cpu_count);

	void *controls = mmap(NULL, (size_t)driver->cpu_count * SEP_CONTROL_BYTES,
			      PROT_READ | PROT_WRITE, MAP_SHARED, driver->device, 0);

	if (controls == MAP_FAILED)
		return fail_errno(error, "cannot map " SEP_DEVICE_PATH);
	driver->controls = controls;
	return true;
}

bool driver_command(struct driver *driver, enum sep_command command, GError **error)
{
	g_autoptr(nl_msg_t) request = new_request(driver, command, 0);
	struct answer answer;

	return ask(driver, request, &answer) ||
	       fail(error, "the driver refused a command: %s", answer.reason);
}

const uint8_t *driver_ring(struct driver *driver, uint32_t cpu)
{
	if (!driver->rings[cpu]) {
		void *ring = mmap(NULL, 2 * (size_t)driver->ring_bytes, PROT_READ, MAP_SHARED,
				  driver->device, SEP_RING_OFFSET(cpu));

		driver->rings[cpu] = ring == MAP_FAILED ? NULL : ring;
	}
	return driver->rings[cpu];
}

const struct sep_pmu_info *driver_pmu_of(const struct driver *driver, uint32_t cpu)
{
	for_each(type, &driver->core_types)
		if (type->cpus[cpu / 64] >> cpu % 64 & 1 ||
		    (driver->controls &&
		     driver_control(driver, cpu)->core_type == type->pmu.core_type))
			return &type->pmu;
	return &driver->core_types.items->pmu;
}

unsigned driver_type_position(const struct sep_core_type *type)
{
	struct cpus cpus;

	memcpy(cpus.bits, type->cpus, sizeof(cpus.bits));
	return processor_type_of(processor_here(), cpus_next(&cpus, 0));
}
