/* The BPF programs that were loaded before the recording; the kernel announces only later ones. */
#pragma once

#include "reduce/reducer.h"

/* Tells the reducer where their code lies. Without CAP_SYS_ADMIN there is nothing to tell. */
void bpf_programs_describe(struct reducer *reducer);
