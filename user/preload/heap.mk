# The unwinder is the compiler's own, linked in privately, so the program's machine needs nothing.
PRELOAD_FLAGS_heap := -static-libgcc -Wl,--exclude-libs,ALL -ftls-model=initial-exec -fno-plt \
	-fno-builtin -fasynchronous-unwind-tables -flto -Wl,-z,initfirst
PRELOAD_FLAGS_heap += -Wl,-z,undefs
