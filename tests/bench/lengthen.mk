bench: $(BUILD)/tests/bench/lengthen

$(BUILD)/tests/bench/lengthen: %: %.o $(BUILD)/libsepctl.a
	$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) $^ $(LIBS) -o $@
