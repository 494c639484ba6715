/* SPDX-License-Identifier: GPL-2.0 */
/* The module's two faces: /dev/sep for data and generic netlink for control. */
#ifndef SEP_DEVICE_H
#define SEP_DEVICE_H

#include <linux/miscdevice.h>
#include <net/genetlink.h>

extern struct miscdevice sep_device;
extern struct genl_family sep_family;

/* NULL unless @file is an open /dev/sep. */
struct sep_collection *sep_collection_of(const struct file *file);

#endif
