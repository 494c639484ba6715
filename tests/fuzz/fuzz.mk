# make fuzz [SECONDS=600]: each parser under libFuzzer and ASan for that long.

SECONDS ?= 600
FUZZED := tests/fuzz/parsers.c user/base/pool.c user/base/text.c \
	$(wildcard $(addprefix user/,$(addsuffix /*.c,x86 elf dwarf unwind store events import reduce \
	reduce/stacks resolve/jit resolve/dotnet profile) collect/perf/decode*.c))

.PHONY: fuzz
fuzz: $(BUILD)/fuzz/parsers $(BUILD)/sepctl
	SEPCTL=$(abspath $(BUILD)/sepctl) $(PYTHON) tests/fuzz/run.py $< $(SECONDS) $(TOPIC)

$(BUILD)/fuzz/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	clang -std=gnu11 $(DEFINES) $(INCLUDES) -w -O1 -g -fsanitize=fuzzer-no-link,address -MMD -MP \
		-c $< -o $@

$(BUILD)/fuzz/parsers: $(FUZZED:%.c=$(BUILD)/fuzz/%.o) $(BUILD)/libsepctl.a
	clang -fsanitize=fuzzer,address $^ $(LIBS) -o $@

-include $(FUZZED:%.c=$(BUILD)/fuzz/%.d)
