// SPDX-License-Identifier: MIT
/* What sepctl and its JVM agent tell each other, beside the jitdump. */
#pragma once

/* Where runtimes that are told through the environment write their side files. */
#define JIT_DIRECTORY_VARIABLE "SEP_JIT_DIRECTORY"
/* Set if stacks are collected. */
#define JIT_STACKS_VARIABLE "SEP_JIT_STACKS"
#define JVM_STACKS_OPTION "-XX:+PreserveFramePointer"
/* With this option the agent ends its JVM at once, with this status. */
#define JVM_TRIAL_OPTION "trial"
enum { JVM_TRIAL_PASSED = 73 };
