# make install          sepctl, its manual and completions, and the header for profiled programs
# make install-driver   the module, through DKMS; under DESTDIR, only its sources
# make uninstall, make uninstall-driver
# make deb              the packages sepctl and sep-dkms, in $(BUILD)/deb
# make check-packages   installs those in a fresh guest; too slow for every run of the tests

PREFIX ?= /usr/local
# DKMS and udev look in these places whatever the prefix.
DRIVER_SOURCES = $(DESTDIR)/usr/src/sep-$(VERSION)
UDEV_RULE = $(DESTDIR)/lib/udev/rules.d/60-sep.rules
ZSH_COMPLETIONS ?= share/zsh/site-functions

DRIVER_HEADERS := include/sep/control.h include/sep/ring.h
DRIVER_FILES := kmod/Kbuild kmod/features.sh $(DRIVER_HEADERS) \
	$(filter-out kmod/features.h %.mod.c,$(wildcard kmod/*.[ch] kmod/*/*.[ch]))
PUBLIC_HEADERS := $(filter-out $(DRIVER_HEADERS),$(wildcard include/*.h include/sep/*.h))
INSTALLED = $(DESTDIR)$(PREFIX)
DEB_TREE := $(BUILD)/deb/sep-$(VERSION)

.PHONY: install uninstall install-driver uninstall-driver deb check-packages

$(BUILD)/sepctl.1: dkms/man-page $(BUILD)/sepctl
	$^ > $@.new && mv $@.new $@

install: $(BUILD)/sepctl $(BUILD)/sepctl.1
	install -D $(BUILD)/sepctl "$(INSTALLED)/bin/sepctl"
	install -Dm644 $(BUILD)/sepctl.1 "$(INSTALLED)/share/man/man1/sepctl.1"
	install -Dm644 dkms/completion.bash "$(INSTALLED)/share/bash-completion/completions/sepctl"
	install -Dm644 dkms/completion.zsh "$(INSTALLED)/$(ZSH_COMPLETIONS)/_sepctl"
	install -Dm644 -t "$(INSTALLED)/share/doc/sepctl" docs/*.md
	install -m644 user/events/tables/NOTICE "$(INSTALLED)/share/doc/sepctl/NOTICE"
	set -e; for file in $(PUBLIC_HEADERS); do install -Dm644 $$file "$(INSTALLED)/$$file"; done

uninstall:
	cd "$(INSTALLED)" && rm -rf bin/sepctl share/man/man1/sepctl.1 share/doc/sepctl \
		share/bash-completion/completions/sepctl $(ZSH_COMPLETIONS)/_sepctl include/sep \
		$(PUBLIC_HEADERS)

install-driver: uninstall-driver
	set -e; for file in $(DRIVER_FILES); do install -Dm644 $$file "$(DRIVER_SOURCES)/$$file"; done
	chmod +x "$(DRIVER_SOURCES)/kmod/features.sh"
	sed 's/#MODULE_VERSION#/$(VERSION)/' dkms/dkms.conf > "$(DRIVER_SOURCES)/dkms.conf"
	install -Dm644 dkms/60-sep.rules "$(UDEV_RULE)"
ifeq ($(DESTDIR),)
	dkms install sep/$(VERSION)
endif

uninstall-driver:
ifeq ($(DESTDIR),)
	dkms/uninstall-driver
endif
	rm -rf "$(DRIVER_SOURCES)" "$(UDEV_RULE)"

deb:
	rm -rf $(BUILD)/deb
	mkdir -p $(DEB_TREE)
	cp -a Makefile dkms docs include kmod user dkms/debian $(DEB_TREE)
	printf 'sep (%s) unstable; urgency=medium\n\n  * Release %s.\n\n -- %s  %s\n' \
		$(VERSION) $(VERSION) "$$(sed -n 's/^Maintainer: //p' dkms/debian/control)" \
		"$$(date -Rur Makefile)" > $(DEB_TREE)/debian/changelog
	cd $(DEB_TREE) && env -u MAKEFLAGS dpkg-buildpackage --build=binary --no-sign
	rm -rf $(DEB_TREE)

# Tests that run side by side install it, and must not both find it missing.
check-lab: $(BUILD)/sepctl.1

check-packages: $(BUILD)/sepctl
	$(PYTHON) -m pytest -q --slow tests/lab/test_install.py tests/lab/test_archive.py
