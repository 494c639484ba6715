# The agent needs a JDK's headers. Without them it is empty, and Java gets names but no lines.
JDK_HEADERS ?= $(dir $(firstword $(wildcard $(JAVA_HOME)/include/jvmticmlr.h \
	/usr/lib/jvm/default-java/include/jvmticmlr.h /usr/lib/jvm/*/include/jvmticmlr.h)))

ifneq ($(JDK_HEADERS),)
PRELOAD_FLAGS_jvm = -isystem $(JDK_HEADERS) -isystem $(JDK_HEADERS)/linux -pthread -ldl
INCLUDES += -isystem $(JDK_HEADERS) -isystem $(JDK_HEADERS)/linux
else
PRELOAD_OMITTED += jvm
$(BUILD)/preload/jvm.so:
	@echo "No JDK found: building without the agent that gives Java source lines." >&2
	@mkdir -p $(@D) && touch $@
$(eval $(call embed,jvm_library,$(BUILD)/preload/jvm.so))
endif
