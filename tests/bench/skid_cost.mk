bench: $(BUILD)/tests/bench/skid_cost

$(BUILD)/tests/bench/skid_cost: %: %.o $(BUILD)/libsepctl.a
	$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) $^ $(LIBS) -o $@
