# -g gives the types that libbpf relocates by. The kernel's headers need the host's <asm/types.h>.
$(BUILD)/deep_stacks.bpf.o: user/collect/perf/deep_stacks.bpf.c \
		user/collect/perf/deep_stacks_program.h
	@mkdir -p $(@D)
	$(CLANG) -target bpf -ffreestanding -O2 -g -fdebug-compilation-dir=. -Wall $(WERROR) -Iuser \
		-idirafter /usr/include/$(shell $(CC) -print-multiarch) -c $< -o $@

$(eval $(call embed,deep_stacks_program,$(BUILD)/deep_stacks.bpf.o))
