#include "collect/perf/bpf_programs.h"
#include "machine/bpf_call.h"

#include <linux/bpf.h>
#include <unistd.h>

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
	union bpf_attr request;

	memset(&request, 0, sizeof(request));
	request.prog_id = id;

	AUTO_CLOSE int fd = bpf(BPF_PROG_GET_FD_BY_ID, &request);

	request.info.bpf_fd = fd;
	request.info.info_len = sizeof(info);
	request.info.info = (uintptr_t)&info;
	if (fd < 0 || bpf(BPF_OBJ_GET_INFO_BY_FD, &request))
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
	union bpf_attr request;

	memset(&request, 0, sizeof(request));
	while (!bpf(BPF_PROG_GET_NEXT_ID, &request)) {
		describe_program(reducer, request.next_id);
		request.start_id = request.next_id;
	}
}
