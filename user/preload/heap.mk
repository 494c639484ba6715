PRELOAD_FLAGS_heap := -ftls-model=initial-exec -fno-plt -fno-builtin -fasynchronous-unwind-tables \
	-flto -U_FORTIFY_SOURCE -Wl,-z,initfirst
