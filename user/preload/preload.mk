# Each directory here is a library that runs inside a profiled program. It needs only glibc 2.17,
# is never sanitized, exports only what it marks visible, and is embedded as embedded_NAME_library.
# A fragment NAME.mk may set PRELOAD_FLAGS_NAME, and PRELOAD_SOURCES_NAME for files from elsewhere.
# It adds NAME to PRELOAD_OMITTED if the library cannot be built here.

PRELOAD_FLAGS = -std=gnu11 -D_GNU_SOURCE -Iuser -Iinclude -I$(BUILD)/generated $(WARNINGS) \
	$(WERROR) -O2 -fPIC -shared -fvisibility=hidden -Wl,-z,now,-z,defs,--build-id \
	-include preload/old_glibc.h -L$(OLD_GLIBC)
OLD_GLIBC := $(BUILD)/preload/glibc

$(OLD_GLIBC)/libc.so: user/preload/old-glibc
	$< $(@D) 17 $(CC)

define preload_library
$(BUILD)/preload/$1.so: $(wildcard user/preload/$1/* user/preload/*.mk user/preload/*.h) \
		$(PRELOAD_SOURCES_$1) $(OLD_GLIBC)/libc.so | $(GENERATED)
	@mkdir -p $$(@D)
	$$(CC) $$(PRELOAD_FLAGS) $$(filter %.c %.S,$$^) $$(PRELOAD_FLAGS_$1) -o $$@
$(call embed,$1_library,$(BUILD)/preload/$1.so)
endef

$(foreach directory,$(filter-out $(PRELOAD_OMITTED:%=user/preload/%/.),$(wildcard user/preload/*/.)), \
	$(eval $(call preload_library,$(notdir $(directory:/.=)))))
