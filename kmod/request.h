/* SPDX-License-Identifier: GPL-2.0 */
/* What user space asks for. None of it reaches a register, or sizes a buffer, unchecked. */
#ifndef SEP_REQUEST_H
#define SEP_REQUEST_H

#include <linux/netlink.h>
#include <sep/control.h>

struct sep_request {
	struct sep_config config;
	struct sep_assignment *assignments;
	unsigned int assignment_count;
	struct pid_namespace *pid_namespace; /* in which samples give their tasks' ids */
};

/* Sets the reason that user space sees, and gives @error. */
#define sep_refuse(extack, error, why) ((extack)->_msg = (why), (error))

/* Checks every field against the online CPUs. The caller holds the CPUs' lock. */
int sep_request_check(const struct sep_request *request, struct netlink_ext_ack *extack);

#endif
