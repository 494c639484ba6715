# make dist   $(BUILD)/sep-VERSION-linux-x86_64.tar.xz, which needs only glibc 2.28; built on Debian 12
# make rpm    the same files as the packages sepctl and sep-dkms, in $(BUILD)/rpm
#
# Every library but glibc is linked in. Users, host names and character sets are therefore looked up
# as the machine's own programs do it, and the one file works when moved, and under setcap.

DIST := $(BUILD)/dist
DIST_NAME := sep-$(VERSION)-linux-x86_64
DIST_TREE := $(DIST)/$(DIST_NAME)
ARCHIVE := $(BUILD)/$(DIST_NAME).tar.xz
DIST_LIBS = $(filter-out -lm -lpthread -lkmod,$(filter -l%,$(LIBS) \
	$(shell pkg-config --static --libs $(filter-out libkmod,$(PACKAGES))))) -lgslcblas

.PHONY: dist rpm check-dist

$(DIST)/glibc/libc.so: user/preload/old-glibc
	$< $(@D) 28 $(CC)

$(DIST)/zydis/libZydis.a: dkms/archive/zydis
	$< $(@D) $(CC)

# libpfm4 is loaded on demand, from beside the program. The trace names what needs a licence.
$(DIST)/sepctl: $(BUILD)/user/cli/main.o $(BUILD)/dkms/archive/old_glibc.o $(BUILD)/libsepctl.a \
		$(DIST)/glibc/libc.so $(DIST)/zydis/libZydis.a
	$(CC) $(LDFLAGS) $(filter-out $(DIST)/%,$^) -L$(DIST)/glibc -L$(DIST)/zydis -static-libgcc \
		-Wl,-Bstatic,--start-group $(DIST_LIBS) -Wl,--end-group,-Bdynamic \
		-Wl,--wrap=__libc_start_main,-z,now,-z,text,--strip-debug,--trace \
		-Wl,--enable-new-dtags,-rpath,'$$ORIGIN/../lib/sep' -o $@ > $@.inputs

dist: $(DIST)/sepctl
	rm -rf $(DIST_TREE)
	$(MAKE) install DESTDIR=$(DIST_TREE) PREFIX=
	$(MAKE) install-driver DESTDIR=$(DIST_TREE)/driver
	install -t $(DIST_TREE)/bin $<
	install -Dm644 -t $(DIST_TREE)/lib/sep $$($(CC) -print-file-name=libpfm.so.4)
	install -t $(DIST_TREE) dkms/archive/install-driver dkms/uninstall-driver
	install -m644 -t $(DIST_TREE) dkms/archive/README CHANGELOG.md
	dkms/archive/licences $(DIST_TREE)/share/licenses/sepctl $<.inputs
	tar --create --xz --sort=name --owner=0 --group=0 --mode=u+w,go=u-w -C $(DIST) \
		--file $(ARCHIVE) $(DIST_NAME)

rpm: dist
	rm -rf $(BUILD)/rpm
	rpmbuild --quiet -bb dkms/sep.spec -D 'sep_version $(VERSION)' -D '_sourcedir $(abspath $(BUILD))' \
		-D '_topdir $(abspath $(DIST))/rpm' -D '_rpmdir $(abspath $(BUILD))/rpm' \
		-D '_build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm'

check-dist: rpm
	SEP_ARCHIVE=$(abspath $(ARCHIVE)) $(PYTHON) -m pytest -q tests/dist
