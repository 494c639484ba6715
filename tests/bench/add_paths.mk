bench: $(BUILD)/tests/bench/add_paths

$(BUILD)/tests/bench/add_paths: %: %.o $(BUILD)/libsepctl.a
	$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) $^ $(LIBS) -o $@
