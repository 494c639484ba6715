# Its loops over every sample gain from vectorization.
$(BUILD)/user/store/columns.o: CPPFLAGS += -ftree-vectorize
