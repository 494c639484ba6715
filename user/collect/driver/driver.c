#include "collect/driver/driver.h"

#include <errno.h>
#include <fcntl.h>
#include <netlink/genl/ctrl.h>
#include <netlink/genl/genl.h>
#include <sys/mman.h>

#include "machine/installed_module.h"
#include "system/file.h"
#include "system/rights.h"

#define INSTALL "run `sudo make install-driver` in sep's source directory"

enum { MULTIPLEX_MICROSECONDS = 4000 };

typedef struct nl_msg nl_msg_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nl_msg_t, nlmsg_free)

static bool fail_no_pmu(GError **error)
{
	return fail(
		error,
		"this machine has no PMU that it can use; use bare metal, or a virtual machine with the PMU passed through");
}

bool driver_kernel_found_pmu(void)
{
	return !access("/sys/bus/event_source/devices/cpu", F_OK) ||
	       !access("/sys/bus/event_source/devices/cpu_core", F_OK) ||
	       access("/sys/bus/event_source/devices/software", F_OK);
}

static bool explain_refusal(int code, GError **error)
{
	g_autofree char *lockdown = file_text("/sys/kernel/security/lockdown");
	bool locked_down = lockdown && !strstr(lockdown, "[none]");

	if (code == EKEYREJECTED || code == ENOKEY || (code == EPERM && locked_down && !geteuid()))
		return fail(
			error,
			"Secure Boot refuses the module's signature; run `sudo mokutil --import /var/lib/dkms/mok.pub`, reboot and confirm");
	if (code == EPERM && geteuid())
		return fail(error, "loading the module needs root; run under sudo");
	if (code == EPERM)
		return fail(
			error,
			"modules cannot be loaded from here; in a container, run `modprobe sep` on the host and pass in " SEP_DEVICE_PATH);
	if (code == ENOEXEC || code == EINVAL || code == ENOENT)
		return fail(error, "the module does not fit this kernel; " INSTALL);
	return fail(error, "the module did not load (%s); `sudo dmesg` may say why",
		    g_strerror(code));
}

static bool load_module(GError **error)
{
	g_autofree char *path = installed_module_path(NULL, "sep");

	if (!path)
		return fail(error, "the module is not installed for this kernel; " INSTALL);

	int refusal = installed_module_load("sep");

	return !refusal || explain_refusal(refusal, error);
}

static bool open_device(struct driver *driver, GError **error)
{
	AS_ROOT;

	if (access(SEP_DEVICE_PATH, F_OK)) {
		/* Installing or loading the module would be wasted effort. */
		if (!driver_kernel_found_pmu())
			return fail_no_pmu(error);
		if (access("/sys/module/sep", F_OK) && !load_module(error))
			return false;
	}
	driver->device = open(SEP_DEVICE_PATH, O_RDWR | O_CLOEXEC);
	if (driver->device >= 0)
		return true;
	if (errno == EACCES || errno == EPERM)
		return fail(error, "it needs root or CAP_PERFMON; run under sudo");
	if (errno == ENOENT)
		return fail(error, "the module is loaded, but " SEP_DEVICE_PATH
				   " is missing; a container needs it passed in");
	return fail_errno(error, "cannot open " SEP_DEVICE_PATH);
}

/* Each request gets one message back: SEP_CMD_INFO its reply, and the rest an acknowledgement. */
static struct nl_msg *new_request(const struct driver *driver, enum sep_command command,
				  size_t payload)
{
	struct nl_msg *request = nlmsg_alloc_size(payload + 256);

	if (!request)
		g_error("out of memory");
	genlmsg_put(request, NL_AUTO_PORT, NL_AUTO_SEQ, driver->family, 0,
		    command == SEP_CMD_INFO ? 0 : NLM_F_ACK, command, SEP_ABI_VERSION);
	nla_put_u32(request, SEP_ATTR_DEVICE, driver->device);
	return request;
}

static const char *remedy_for(int code)
{
	switch (code) {
	case EBUSY:
		return "`sepctl doctor` shows who holds the PMU";
	case ENOMEM:
		return "give a smaller --buffer-size, or fewer CPUs with -C";
	case EPERM:
		return "run under sudo, or sample user code only (:u)";
	default:
		return "try other options, or --source perf";
	}
}

/* Fails with the module's reason and a remedy. The caller frees *reply, if it asks for that. */
static bool ask(struct driver *driver, struct nl_msg *request, struct nlmsghdr **reply,
		GError **error)
{
	g_autofree struct nlmsghdr *answer = NULL;
	int result = nl_send_auto(driver->socket, request);

	if (result >= 0)
		result = nl_recv(driver->socket, &(struct sockaddr_nl){ 0 },
				 (unsigned char **)&answer, NULL);
	if (result <= 0)
		return fail(error, "%s; %s", nl_geterror(result ?: NLE_AGAIN), remedy_for(0));

	const struct nlmsgerr *refusal = nlmsg_data(answer);

	if (answer->nlmsg_type == NLMSG_ERROR && refusal->error) {
		/* The reason comes next, as the socket has asked not to get the request back. */
		struct nlattr *why = nlmsg_find_attr(answer, sizeof(*refusal), NLMSGERR_ATTR_MSG);

		return fail(error, "%s; %s",
			    why ? nla_get_string(why) : g_strerror(-refusal->error),
			    remedy_for(-refusal->error));
	}
	if (reply)
		*reply = g_steal_pointer(&answer);
	return true;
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
	nl_socket_disable_auto_ack(driver->socket);
	setsockopt(nl_socket_get_fd(driver->socket), SOL_NETLINK, NETLINK_EXT_ACK, &on, sizeof(on));
	setsockopt(nl_socket_get_fd(driver->socket), SOL_NETLINK, NETLINK_CAP_ACK, &on, sizeof(on));
	return true;
}

static bool read_info(struct driver *driver, GError **error)
{
	g_autoptr(nl_msg_t) request = new_request(driver, SEP_CMD_INFO, 0);
	g_autofree struct nlmsghdr *answer = NULL;
	struct nlattr *info[SEP_ATTR_MAX + 1] = { 0 };

	if (!ask(driver, request, &answer, error))
		return false;
	genlmsg_parse(answer, 0, info, SEP_ATTR_MAX, NULL);

	uint32_t version = info[SEP_ATTR_VERSION] ? nla_get_u32(info[SEP_ATTR_VERSION]) : 0;
	struct nlattr *types = info[SEP_ATTR_CORE_TYPES], *owner = info[SEP_ATTR_OWNER];

	if (version != SEP_ABI_VERSION)
		return fail(
			error,
			"the module speaks version %u and this sepctl version %u; install both from one release, and run `sudo rmmod sep`",
			version, SEP_ABI_VERSION);
	if (!nla_len(types))
		return fail_no_pmu(error);
	driver->cpu_count = nla_get_u32(info[SEP_ATTR_CPU_COUNT]);
	array_resize(&driver->core_types, nla_len(types) / sizeof(struct sep_core_type));
	nla_memcpy(driver->core_types.items, types,
		   driver->core_types.count * sizeof(struct sep_core_type));
	if (owner && nla_get_u32(owner))
		return fail(
			error,
			"another collection is running, in process %u; end it with `sepctl stop`",
			nla_get_u32(owner));
	return !owner ||
	       fail(error, "another collection is running, outside this container; wait for it");
}

static bool kvm_mediates(const char *module)
{
	g_autofree char *mediated =
		file_text("/sys/module/%s/parameters/enable_mediated_pmu", module);

	return !g_strcmp0(mediated, "Y");
}

bool driver_check_sole_use(const struct driver *driver, const struct plan *plan, GError **error)
{
	if (kvm_mediates("kvm_intel") || kvm_mediates("kvm_amd"))
		return fail(error,
			    "KVM hands the PMU to its guests here; turn off enable_mediated_pmu");
	for_each(type, &driver->core_types)
		if (type->pmu.features & SEP_PMU_UNGUARDED && plan->source != SOURCE_DRIVER)
			return fail(
				error,
				"it cannot lock perf out of perfmon v%u's counters; if nothing else uses them, give --source driver",
				type->pmu.version);
	return true;
}

struct driver *driver_open(GError **error)
{
	g_autoptr(driver_t) driver = g_new0(struct driver, 1);

	driver->device = -1;
	if (!open_device(driver, error) || !connect_socket(driver, error) ||
	    !read_info(driver, error))
		return NULL;
	return g_steal_pointer(&driver);
}

void driver_close(struct driver *driver)
{
	if (!driver)
		return;
	/* Closing would do it, but not while a child that has yet to exec shares the descriptor. */
	if (driver->claimed)
		driver_command(driver, SEP_CMD_STOP, NULL);
	if (driver->controls)
		munmap(driver->controls, (size_t)driver->cpu_count * SEP_CONTROL_BYTES);
	file_close(&driver->device);
	settings_restore(driver->watchdog);
	nl_socket_free(driver->socket);
	array_free(&driver->core_types);
	g_free(driver);
}

struct sep_config driver_default_config(const struct plan *plan)
{
	struct sep_config config = { .ring_bytes = SEP_MIN_RING_BYTES,
				     .multiplex_us = MULTIPLEX_MICROSECONDS };

	memset(config.cpus, 0xff, sizeof(config.cpus));
	if (plan->some_cpus)
		memcpy(config.cpus, plan->cpus.bits, sizeof(config.cpus));
	return config;
}

bool driver_claim(struct driver *driver, const struct sep_config *config,
		  const assignment_list *assignments, GError **error)
{
	size_t bytes = assignments->count * sizeof(*assignments->items);
	g_autoptr(nl_msg_t) request =
		new_request(driver, SEP_CMD_CONFIGURE, sizeof(*config) + bytes);

	nla_put(request, SEP_ATTR_CONFIG, sizeof(*config), config);
	nla_put(request, SEP_ATTR_ASSIGNMENTS, bytes, assignments->items);
	if (!watchdog_suspend(&driver->watchdog, error) || !ask(driver, request, NULL, error))
		return false;
	driver->claimed = true;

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
	bool done = ask(driver, request, NULL, error);

	g_prefix_error(error, "the driver refused a command: ");
	return done;
}

unsigned driver_type_position(const struct sep_core_type *type)
{
	struct cpus cpus;

	memcpy(cpus.bits, type->cpus, sizeof(cpus.bits));
	return processor_type_of(processor_here(), cpus_next(&cpus, 0));
}
