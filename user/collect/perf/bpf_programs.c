#include "collect/perf/bpf_programs.h"

#include <bpf/bpf.h>

#include "elf/file.h"
#include "system/file.h"

enum { MOST_FUNCTIONS = 256 /* the verifier's limit */ };

/* /proc/kallsyms has them too, but at its very end, which takes too long to reach. */
static void describe_program(struct reducer *reducer, uint32_t id)
{
	uint64_t addresses[MOST_FUNCTIONS] = { 0 };
	uint32_t sizes[MOST_FUNCTIONS] = { 0 };
	uint8_t tags[MOST_FUNCTIONS][BPF_TAG_SIZE] = { 0 };
	struct bpf_prog_info info = {
		.nr_jited_ksyms = MOST_FUNCTIONS,
		.jited_ksyms = (uintptr_t)addresses,
		.nr_jited_func_lens = MOST_FUNCTIONS,
		.jited_func_lens = (uintptr_t)sizes,
		.nr_prog_tags = MOST_FUNCTIONS,
		.prog_tags = (uintptr_t)tags,
	};
	uint32_t size = sizeof(info);
	AUTO_CLOSE int fd = bpf_prog_get_fd_by_id(id);

	if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &size))
		return;
	for (unsigned i = 0; i < MIN(info.nr_jited_ksyms, MOST_FUNCTIONS) && addresses[i]; i++) {
		g_autofree char *tag = build_id_text(tags[i], BPF_TAG_SIZE);
		const char *own = i ? "" : info.name;
		g_autofree char *name = g_strdup_printf("bpf_prog_%s%s%.*s", tag, *own ? "_" : "",
							(int)sizeof(info.name), own);
		struct record record = { .type = RECORD_MAP, .pid = KERNEL_PID, .name = name };

		record.map = (struct map_record){ addresses[i], sizes[i],
						  .kind = MODULE_KERNEL_CODE, .executable = true };
		reducer_add(reducer, &record);
	}
}

void bpf_programs_describe(struct reducer *reducer)
{
	for (uint32_t id = 0; !bpf_prog_get_next_id(id, &id);)
		describe_program(reducer, id);
}
