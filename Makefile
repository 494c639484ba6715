# make            the tool, and the module where kernel headers exist
# make test       every test; check, check-sanitized, check-field and check-lab are its parts
# make lint       formatters, linters and the module's static checks
# make bench      every speed and accuracy target, beside the peers (TOPIC=name for one)
# make check-threads: check, under ThreadSanitizer

VERSION := 0.1.0
BUILD ?= build
KDIR ?= /lib/modules/$(shell uname -r)/build
PYTHON ?= /usr/bin/python3
CLANG ?= clang
JOBS := $(shell nproc)

PACKAGES := glib-2.0 jansson libdw libelf libzstd libxxhash liblzma libkmod libbpf libnl-genl-3.0
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
	-Wno-unused-parameter -Wno-missing-field-initializers
INCLUDES := -Iuser -Iinclude -I$(BUILD)/generated \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES)))
DEFINES := -D_GNU_SOURCE -DSEPCTL_VERSION='"$(VERSION)"'
COMPILE = $(CC) -std=gnu11 $(DEFINES) $(INCLUDES) $(CPPFLAGS) $(WARNINGS) $(WERROR) $(CFLAGS) \
	$(SANITIZE)
LIBS := -Wl,--as-needed $(shell pkg-config --libs $(PACKAGES)) -lZydis -liberty -lm -pthread

SOURCES := $(filter-out user/preload/% %.bpf.c,$(wildcard user/*/*.c user/*/*/*.c))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))

.PHONY: all module test check check-sanitized check-threads check-lab lint bench clean
all: $(BUILD)/sepctl $(if $(wildcard $(KDIR)/Makefile),module)

# Parts with generated or embedded files add to OBJECTS and LIBS here.
include $(wildcard user/*/*.mk user/*/*/*.mk dkms/*.mk tests/*/*.mk)

READERS := profile analyse compare show
$(filter $(foreach folder,$(READERS),$(BUILD)/user/$(folder)/%),$(OBJECTS)): DEFINES += -DSEALED=const

$(BUILD)/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c $< -o $@

$(BUILD)/libsepctl.a: $(filter-out %/cli/main.o,$(OBJECTS))
	@rm -f $@
	$(AR) rcsT $@ $^

$(BUILD)/sepctl: $(BUILD)/user/cli/main.o $(BUILD)/libsepctl.a
	$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) $^ $(LIBS) -o $@

$(UNIT_TESTS): %: %.o $(BUILD)/libsepctl.a
	$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) $^ $(LIBS) -lcmocka -o $@

$(BUILD)/primes: docs/example/primes.c
	$(CC) -O2 -g $< -o $@

module:
	$(MAKE) -C $(KDIR) M=$(CURDIR)/kmod modules

# These take long, mostly in other programs, so `make test` runs them only once. So does the
# viewer's second browser.
UNSANITIZED := jit_runtimes jit_unchanged changed_code refusals remote signals legible

test:
	$(MAKE) -j$(JOBS) check
	$(MAKE) -j$(JOBS) check-sanitized \
		TESTS='$(UNSANITIZED:%=--ignore=tests/cli/test_%.py) -k "not (test_html and Firefox)"'
	$(MAKE) check-field FIELD=--quick
	$(MAKE) -j$(JOBS) fuzz SECONDS=4
	$(MAKE) check-lab

check: $(BUILD)/sepctl $(UNIT_TESTS)
	set -e; for test in $(UNIT_TESTS); do $$test; done
	SEPCTL=$(abspath $(BUILD)/sepctl) $(PYTHON) tests/run.py tests/cli $(TESTS)

check-sanitized:
	$(MAKE) check BUILD=$(BUILD)/sanitized CFLAGS='-O1 -g' \
		SANITIZE='-fsanitize=address,undefined -fno-sanitize-recover=all'

check-threads:
	$(MAKE) check BUILD=$(BUILD)/threads CFLAGS='-O1 -g' SANITIZE=-fsanitize=thread \
		LDFLAGS=tests/thread_sanitizer.c TESTS='-m "not high_rate"'

check-lab: $(BUILD)/sepctl
	$(PYTHON) tests/run.py tests/lab

lint: $(GENERATED)
	.ci/lint -std=gnu11 $(DEFINES) $(INCLUDES)

bench: $(BUILD)/sepctl
	tests/bench/newest-perf
	SEPCTL=$(abspath $(BUILD)/sepctl) $(PYTHON) tests/bench/run.py $(TOPIC)

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d) $(wildcard $(BUILD)/tests/*/*.d)
