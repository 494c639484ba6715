LIBS += -lprotobuf-c
GENERATED += $(BUILD)/generated/pprof.pb-c.h
OBJECTS += $(BUILD)/generated/pprof.pb-c.o

$(BUILD)/generated/pprof.pb-c.h $(BUILD)/generated/pprof.pb-c.c &: user/show/export/pprof.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $(<F)

$(BUILD)/generated/pprof.pb-c.o: $(BUILD)/generated/pprof.pb-c.c
	$(CC) $(CFLAGS) -c $< -o $@
