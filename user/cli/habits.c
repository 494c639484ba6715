#include "cli/habits.h"

#include <stddef.h>

#define RECORDERS "record start"
#define SAMPLERS "record start top bench"
#define COLLECTORS "record start top bench stat"
#define READERS "report annotate export html"
#define VIEWS "report annotate"

/* What is always so here. */
#define ALWAYS ""
#define ADVICE(text) NULL, text

/* clang-format off */
const struct option_habit option_habits[] = {
	/* Either number will do. */
	{ NULL, 0, "event", "--events=%" },
	{ NULL, 0, "events", "--event=%" },
	{ NULL, 0, "cpu", "--cpus=%" },
	{ NULL, 'C', "cpus", "--cpu=%" },

	{ NULL, 0, "all-cpus", "--all" },
	{ NULL, 0, "freq", "--frequency=%" },
	{ NULL, 0, "count", "--period=%" },
	{ NULL, 0, "call-graph", "--stacks=%", .first_item = true },
	{ NULL, 0, "uid", "--user=%" },
	{ NULL, 0, "repeat", "--runs=%" },
	{ RECORDERS, 'D', "delay", "--delay=%ms" },
	{ RECORDERS, 'T', "timestamp", ALWAYS },
	{ RECORDERS, 'P', "period", ALWAYS },
	{ RECORDERS, 0, "sample-cpu", ALWAYS },
	{ RECORDERS, 'z', "compression-level", ALWAYS },
	{ RECORDERS, 'N', "no-buildid-cache", ALWAYS },
	{ RECORDERS, 'd', "data", ADVICE("for data addresses, use --preset memory") },
	{ RECORDERS, 'W', "weight", ADVICE("for the latency of loads, use --preset memory") },
	{ RECORDERS, 's', "stat", ADVICE("`sepctl report --by thread` gives each thread's total") },
	{ RECORDERS, 'k', "clockid", ADVICE("the clock is always CLOCK_MONOTONIC; leave it out") },
	{ RECORDERS, 'R', "raw-samples", ADVICE("a tracepoint's fields are not kept; -g gives its callers") },
	{ RECORDERS, 0, "overwrite", ADVICE("to keep the latest samples, use --max-size BYTES --rolling") },
	{ RECORDERS, 0, "switch-output", ADVICE("for a long run, use --max-size BYTES --rolling") },
	{ RECORDERS, 0, "switch-events", ADVICE("for time off the CPU, use --off-cpu") },
	{ RECORDERS, 0, "per-thread", ADVICE("choose threads with -t, or use `sepctl report --by thread`") },
	{ SAMPLERS, 'b', "branch-any", ADVICE("branch records are taken where they correct skid; for calls use --estimate-calls, and for mispredictions --preset branches") },
	{ SAMPLERS, 'j', "branch-filter", ADVICE("for calls use --estimate-calls or --stacks lbr, and for mispredictions --preset branches") },
	{ SAMPLERS, 'm', "mmap-pages", ADVICE("use --buffer-size, in bytes") },
	{ COLLECTORS, 0, "all-user", ADVICE("add :u to each event, as in -e cycles:u") },
	{ COLLECTORS, 0, "all-kernel", ADVICE("add :k to each event, as in -e cycles:k") },
	{ COLLECTORS, 0, "filter", ADVICE("tracepoints cannot be filtered by their fields; choose tasks with -p, -t or -G") },
	{ COLLECTORS, 0, "control", ADVICE("use --paused, with `sepctl resume` and `sepctl pause`") },
	{ "record start top stat", 'i', "no-inherit", ADVICE("descendants are always followed; -t takes threads alone") },

	{ "stat", 'd', "detailed", ADVICE("write --detailed") },
	{ "stat", 'A', "no-aggr", "--by=cpu" },
	{ "stat", 'B', "big-num", ALWAYS },
	{ "stat", 0, "interval-print", "--interval=%ms" },
	{ "stat", 0, "topdown", "--preset=topdown" },
	{ "stat", 'j', "json-output", ADVICE("use --format json, which prints one object") },
	{ "stat", 'M', "metrics", ADVICE("use --preset topdown, branches or cache") },
	{ "stat", 'D', "delay", ADVICE("use -I SECONDS, and leave out the first intervals") },
	{ "stat", 0, "timeout", ADVICE("use -d SECONDS, which lets the command run on") },
	{ "stat", 0, "append", ADVICE("use -o /dev/fd/3, with 3>>FILE") },
	{ "stat", 0, "per-core", ADVICE("use --by cpu") },
	{ "stat", 0, "per-socket", ADVICE("use --by cpu") },
	{ "stat", 0, "per-thread", ADVICE("use -t TID, or `sepctl record --by thread`") },

	{ "top", 'a', "all-cpus", ALWAYS },
	{ "top", 'z', "zero", ALWAYS },
	{ "top", 0, "no-children", ALWAYS },
	{ "top", 0, "delay", "--interval=%" },
	{ "top", 'K', "hide_kernel_symbols", ADVICE("use -e cycles:u") },
	{ "top", 'U', "hide_user_symbols", ADVICE("use -e cycles:k") },
	{ "top compare", 's', "sort", "--by=%" },

	{ READERS " top", 'i', "input", "%" },
	{ READERS " compare", 'f', "force", ALWAYS },
	{ READERS " compare", 'd', "dsos", "--module=%" },
	{ READERS " compare", 'S', "symbols", "--function=%" },
	{ READERS, 'c', "comms", "--thread=%" },
	{ "compare", 0, "comms", "--thread=%" },
	{ READERS " compare", 0, "tid", "--thread=%" },
	{ READERS " compare", 0, "symfs", "--search-binaries=%" },
	{ READERS, 0, "demangle", ALWAYS },
	{ READERS, 'k', "vmlinux", "--search-binaries=%" },
	{ VIEWS, 0, "stdio", ALWAYS },
	{ "report", 'n', "show-nr-samples", ALWAYS },
	{ "annotate", 'n', "show-nr-samples", ADVICE("--format csv and --format json have each row's samples") },
	{ VIEWS, 0, "percent-limit", ADVICE("use --limit ROWS, or in a call graph --min-percent") },
	{ VIEWS, 0, "gtk", ADVICE("use `sepctl html -o FILE.html`") },

	{ "report", 's', "sort", "--by=% --flat" },
	{ "report", 0, "no-children", ALWAYS },
	{ "report", 0, "inline", ALWAYS },
	{ "report", 'G', "inverted", "--tree=top-down" },
	{ "report", 'g', "call-graph", ADVICE("for a call graph, use --tree top-down (perf's caller order) or --tree bottom-up (callee); a plain report has none") },
	{ "report", 0, "max-stack", ADVICE("use --tree bottom-up --depth N") },
	{ "report", 'p', "parent", ADVICE("use --tree top-down --root FUNCTION, or --callers FUNCTION") },
	{ "report", 'T', "threads", ADVICE("use --by thread") },
	{ "report", 'F', "fields", ADVICE("choose the keys with --by, and take columns from --format csv") },
	{ "report", 'b', "branch-stack", ADVICE("use --calls, after `sepctl record --estimate-calls`") },
	{ "report", 0, "mem-mode", ADVICE("use --by level,variable, after `sepctl record --preset memory`") },
	{ "report compare", 't', "field-separator", ADVICE("use --format csv") },

	{ "annotate", 's', "symbol", "--function=%" },
	{ "annotate", 'M', "disassembler-style", "--syntax=%" },
	{ "annotate", 0, "stdio2", ALWAYS },
	{ "annotate", 0, "source", ALWAYS },
	{ "annotate", 'l', "print-line", ALWAYS },
	{ "annotate", 0, "no-source", "--view=assembly" },
	{ "annotate", 0, "tui", ADVICE("use `sepctl report --tui`, and press Enter on the function") },

	{ "export", 'F', "fields", ADVICE("the fields are fixed; for others, use `sepctl report --by KEY,... --format csv`") },
	{ "export", 0, "header", ADVICE("use `sepctl report --header-only`") },
	{ "compare", 'c', "compute", ADVICE("each row has both weights and their ratio, with its interval; leave it out") },
	{ 0 },
};

const struct command_habit command_habits[] = {
	{ "list", "events" },
	{ "diff", "compare" },
	{ "script", "export", "--format=perf-script" },
	{ "c2c", .advice = "for false sharing, use `sepctl record --preset memory --by cacheline -- COMMAND`" },
	{ "mem", .advice = "for loads and stores, use `sepctl record --preset memory --by level,variable -- COMMAND`" },
	{ "lock", .advice = "for waits on locks, use `sepctl record --off-cpu --by waker,stack -- COMMAND`" },
	{ "sched", .advice = "for scheduling delays, use `sepctl record --off-cpu --by thread,state -- COMMAND`" },
	{ "timechart", .advice = "for a timeline, use `sepctl record --off-cpu -- COMMAND`, then `sepctl html -o FILE.html`" },
	{ "trace", .advice = "for time in system calls, use `sepctl record --off-cpu --by syscall -- COMMAND`; single calls are not listed" },
	{ "probe", .advice = "to count a function's calls, use `sepctl record --count-calls NAME -- COMMAND`; -e takes the probes that perf has made" },
	{ "ftrace", .advice = "for the kernel's call graph, use `sepctl record -g -- COMMAND`, then `sepctl report --tree top-down`" },
	{ "kmem", .advice = "for the kernel's allocations, use `sepctl record -g -e kmem:kmalloc -- COMMAND`, and for a program's, `sepctl heap -- COMMAND`" },
	{ "kvm", .advice = "`sepctl record -a` shows the time in guests as a whole; for their functions, run it inside the guest" },
	{ "evlist", .advice = "for a recording's events, use `sepctl report --by event`" },
	{ "data", .advice = "to convert a recording, use `sepctl export --format FORMAT`" },
	{ "inject", .advice = "`sepctl record` names JIT code by itself, and `sepctl resolve` adds names that are found later" },
	{ "archive", .advice = "a recording holds its own names and code, so copy just that; `sepctl html -o FILE.html` adds the sources" },
	{ "buildid-cache", .advice = "to add names from other files, use `sepctl resolve --search-binaries DIR`" },
	{ "buildid-list", .advice = "for a recording's binaries, use `sepctl report --by module`" },
	{ "daemon", .advice = "to record in the background, use `sepctl start --max-size BYTES --rolling`" },
	{ "test", .advice = "to check this machine, use `sepctl doctor --self-test`" },
	{ 0 },
};
/* clang-format on */
