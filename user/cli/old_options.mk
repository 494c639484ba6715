$(filter-out %/command.o,$(filter $(BUILD)/user/cli/%,$(OBJECTS))): CPPFLAGS += -include cli/old_options.h
