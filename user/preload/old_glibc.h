/* SPDX-License-Identifier: MIT */
/* Comes before each source file of a preloaded library, so that it asks only for glibc 2.17. */
#pragma once

#ifndef __ASSEMBLER__
#include <features.h>

/* From 2.38 on, these would turn strtol and scanf into new symbols. */
#undef __GLIBC_USE_C2X_STRTOL
#define __GLIBC_USE_C2X_STRTOL 0
#undef __GLIBC_USE_C23_STRTOL
#define __GLIBC_USE_C23_STRTOL 0

#include <sys/syscall.h>
#include <unistd.h>

#define gettid() ((pid_t)syscall(SYS_gettid))
#endif
