/* Shim. */
#include "machine/jit_files.h"
#define jit_open_recorded(recording, path) \
	jit_file_open(&(recording)->info, (recording)->search, path)
