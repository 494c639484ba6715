/* What /proc says of the kernel, and of the processes that are already running. */
#pragma once

#include "collect/plan.h"
#include "machine/running_kernel.h"
#include "reduce/maps_text.h"

/* Each appends to its list. */
void procfs_list_processes(pid_list *pids);
void procfs_list_threads(uint32_t pid, pid_list *tids);
/* Adds all descendants of the listed processes, but for this one. */
void procfs_add_descendants(pid_list *pids);

/* The pid of a thread, or 0 if there is no such thread. */
uint32_t procfs_process_of(uint32_t tid);

/* Gives the reducer a process's threads and mappings, as of `time`; 0 is before the recording. */
void procfs_describe(struct reducer *reducer, uint32_t pid, uint64_t time, bool data_too);

struct task_status {
	char state;
	uint32_t parent, cpu; /* the CPU is the one that it last ran on */
	uint64_t user, system, children_user, children_system; /* in hundredths of a second */
};

/* False if the thread has gone. A `tid` of 0 gives the whole process. */
bool procfs_read_status(uint32_t pid, uint32_t tid, struct task_status *status);

/* Whether this process knows others by other ids than the kernel's own. */
bool procfs_in_pid_namespace(void);

/* Makes a RECORD_MAP cover the kernel's image, with offsets from `text`. */
void kernel_map_place_text(struct record *record, uint64_t text);
/* That record for the running kernel. False if its address is hidden from this user. */
bool kernel_map_find_text(struct record *record);
/* Gives the reducer a RECORD_MAP or a RECORD_UNMAP for each. */
void kernel_map_modules(struct reducer *reducer, const kernel_module_list *modules,
			enum record_type type, uint64_t time);
