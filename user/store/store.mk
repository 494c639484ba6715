# Its loops over every sample gain from vectorization.
$(BUILD)/user/store/columns.o: CPPFLAGS += -ftree-vectorize
$(BUILD)/user/resolve/images.o: CPPFLAGS += -Wno-switch # shim
