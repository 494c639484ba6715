#include "collector/hotplug.h"

#include <errno.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include "system/file.h"

#define CPU_ONLINE "online@/devices/system/cpu/cpu"
enum { KERNEL_GROUP = 1 };

struct hotplug {
	struct source source;
	int socket;
};

static void hotplug_drain(struct source *source, struct collection *collection)
{
	const struct hotplug *hotplug = (void *)source;
	char message[256];
	ssize_t size;

	collection->returned_cpus = (struct cpus){ 0 };
	collection->modules_changed = false;
	while ((size = recv(hotplug->socket, message, sizeof(message) - 1, 0)) >= 0 ||
	       errno == ENOBUFS) {
		message[MAX(size, 0)] = '\0';
		if (size < 0)
			cpus_online(&collection->returned_cpus);
		if (size < 0 || strstr(message, "@/module/"))
			collection->modules_changed = true;
		else if (g_str_has_prefix(message, CPU_ONLINE))
			cpus_add(&collection->returned_cpus,
				 strtoul(message + strlen(CPU_ONLINE), NULL, 10) % MOST_CPUS);
	}
}

static void hotplug_close(struct source *source)
{
	file_close(&((struct hotplug *)source)->socket);
	g_free(source);
}

static const struct source_ops hotplug_ops = { .drain = hotplug_drain, .close = hotplug_close };

struct source *hotplug_open(struct collection *collection, GError **error)
{
	struct hotplug *hotplug = g_new(struct hotplug, 1);
	struct sockaddr_nl kernel = { .nl_family = AF_NETLINK, .nl_groups = KERNEL_GROUP };

	*hotplug = (struct hotplug){ { &hotplug_ops },
				     socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
					    NETLINK_KOBJECT_UEVENT) };
	/* A sandbox may refuse the socket; it cannot plug CPUs either. */
	if (hotplug->socket < 0 ||
	    bind(hotplug->socket, (struct sockaddr *)&kernel, sizeof(kernel))) {
		hotplug_close(&hotplug->source);
		return NULL;
	}
	collection_watch(collection, hotplug->socket);
	return &hotplug->source;
}
