/* SPDX-License-Identifier: GPL-2.0 */
/* The commands of sep/control.h. */
#ifndef SEP_NETLINK_H
#define SEP_NETLINK_H

#include <net/genetlink.h>

extern struct genl_family sep_family;

#endif
