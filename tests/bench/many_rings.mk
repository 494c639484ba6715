MANY_RINGS := $(BUILD)/tests/bench/many_rings
STOOD_IN := driver_open driver_close driver_check_sole_use driver_assign driver_claim \
	driver_command proven_open side_band_open machine_size_here mmap

bench check: $(MANY_RINGS)

$(MANY_RINGS): %: %.o $(BUILD)/user/cli/main.o $(BUILD)/libsepctl.a
	$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) $(STOOD_IN:%=-Wl,--wrap=%) $^ $(LIBS) -o $@
