// SPDX-License-Identifier: GPL-2.0
#include <linux/cpu.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "collection.h"
#include "device.h"
#include "netlink.h"
#include "pmu/pmu.h"

static const struct nla_policy policy[SEP_ATTR_MAX + 1] = {
	[SEP_ATTR_DEVICE] = { .type = NLA_U32 },
	/* Sizes are checked after the version, which is the likelier fault. */
	[SEP_ATTR_CONFIG] = { .type = NLA_BINARY },
	[SEP_ATTR_ASSIGNMENTS] = { .type = NLA_BINARY },
};

static int check_rights(struct sk_buff *skb, struct genl_info *info)
{
	if (netlink_capable(skb, CAP_PERFMON) || netlink_capable(skb, CAP_SYS_ADMIN))
		return 0;
	return sep_refuse(info->extack, -EPERM, "the driver needs root or CAP_PERFMON");
}

static unsigned int list_core_types(struct sep_core_type *types)
{
	unsigned int count = 0, number;

	cpus_read_lock();
	for_each_online_cpu(number) {
		const struct sep_pmu *pmu = &per_cpu(sep_pmu, number);
		unsigned int i = 0;

		while (i < count && types[i].pmu.core_type != pmu->info.core_type)
			i++;
		if (!pmu->info.counters || i == SEP_MAX_CORE_TYPES)
			continue;
		if (i == count)
			types[count++].pmu = pmu->info;
		types[i].cpus[number / 64] |= BIT_ULL(number % 64);
	}
	cpus_read_unlock();
	return count;
}

static int fill_info(struct sk_buff *reply, struct genl_info *info, struct sep_core_type *types)
{
	void *header = genlmsg_put_reply(reply, info, &sep_family, 0, SEP_CMD_INFO);
	unsigned int count = list_core_types(types);
	pid_t owner;

	if (!header || nla_put_u32(reply, SEP_ATTR_VERSION, SEP_ABI_VERSION) ||
	    nla_put_u32(reply, SEP_ATTR_CPU_COUNT, nr_cpu_ids) ||
	    nla_put(reply, SEP_ATTR_CORE_TYPES, count * sizeof(*types), types) ||
	    (sep_collection_owner(&owner) && nla_put_u32(reply, SEP_ATTR_OWNER, owner)))
		return -EMSGSIZE;
	genlmsg_end(reply, header);
	return 0;
}

static int do_info(struct sk_buff *skb, struct genl_info *info)
{
	const size_t bytes = SEP_MAX_CORE_TYPES * sizeof(struct sep_core_type);
	struct sep_core_type *types;
	struct sk_buff *reply;
	int error = check_rights(skb, info);

	if (error)
		return error;
	types = kzalloc(bytes, GFP_KERNEL);
	reply = genlmsg_new(nla_total_size(bytes) + 3 * nla_total_size(sizeof(u32)), GFP_KERNEL);
	error = types && reply ? fill_info(reply, info, types) : -ENOMEM;
	kfree(types);
	if (!error)
		return genlmsg_reply(reply, info);
	nlmsg_free(reply);
	return error;
}

static int configure(struct sep_collection *collection, struct genl_info *info)
{
	const struct nlattr *config = info->attrs[SEP_ATTR_CONFIG];
	const struct nlattr *assignments = info->attrs[SEP_ATTR_ASSIGNMENTS];
	unsigned int count = assignments ? nla_len(assignments) / sizeof(struct sep_assignment) : 0;

	if (!config || nla_len(config) != sizeof(struct sep_config))
		return sep_refuse(info->extack, -EINVAL,
				  "the configuration is missing or malformed");
	if (!count || count > SEP_MAX_ASSIGNMENTS ||
	    nla_len(assignments) != count * sizeof(struct sep_assignment))
		return sep_refuse(info->extack, -EINVAL,
				  "the list of events is empty or malformed");
	return sep_collection_configure(collection, nla_data(config), nla_data(assignments), count,
					info->extack);
}

/* Netlink runs this in the sender's own system call, so the descriptor is the sender's. */
static int do_command(struct sk_buff *skb, struct genl_info *info)
{
	const struct nlattr *device = info->attrs[SEP_ATTR_DEVICE];
	enum sep_command command = info->genlhdr->cmd;
	struct sep_collection *collection;
	struct file *file;
	int error = check_rights(skb, info);

	if (error)
		return error;
	if (info->genlhdr->version != SEP_ABI_VERSION)
		return sep_refuse(info->extack, -EPROTO, "the module is of another version");
	file = device ? fget(nla_get_u32(device)) : NULL;
	collection = file ? sep_collection_of(file) : NULL;
	if (!collection)
		error = sep_refuse(info->extack, -EBADF, "the command names no open /dev/sep");
	else if (command == SEP_CMD_CONFIGURE)
		error = configure(collection, info);
	else
		error = sep_collection_command(collection, command, info->extack);
	if (file)
		fput(file);
	return error;
}

static const struct genl_small_ops operations[] = {
	{ .cmd = SEP_CMD_INFO, .doit = do_info },
	{ .cmd = SEP_CMD_CONFIGURE, .doit = do_command },
	{ .cmd = SEP_CMD_FLUSH, .doit = do_command },
	{ .cmd = SEP_CMD_RESUME, .doit = do_command },
	{ .cmd = SEP_CMD_PAUSE, .doit = do_command },
	{ .cmd = SEP_CMD_SYNC, .doit = do_command },
	{ .cmd = SEP_CMD_STOP, .doit = do_command },
};

struct genl_family sep_family __ro_after_init = {
	.name = SEP_FAMILY_NAME,
	.version = SEP_ABI_VERSION,
	.module = THIS_MODULE,
	.netnsok = true,
	/* We have our own lock, and need not hold up every other family while allocating rings. */
	.parallel_ops = true,
	.maxattr = SEP_ATTR_MAX,
	.policy = policy,
	.small_ops = operations,
	.n_small_ops = ARRAY_SIZE(operations),
};
