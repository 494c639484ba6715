/* SPDX-License-Identifier: GPL-2.0 */
/* /dev/sep: each open file is a collection, whose rings it maps and polls. */
#ifndef SEP_DEVICE_H
#define SEP_DEVICE_H

#include <linux/miscdevice.h>

extern struct miscdevice sep_device;

/* NULL unless @file is an open /dev/sep. */
struct sep_collection *sep_collection_of(const struct file *file);

#endif
