# make check-abuse   the long abuse of the driver, on Debian's kernels
# make check-kasan   the same on a kernel with KASAN and lockdep, which it builds once
# make check-parts   the main job on every processor that the lab can be
# All are too slow for every run of the tests.

.PHONY: check-abuse check-kasan check-parts
ABUSE = $(PYTHON) -m pytest -v -rP --slow tests/lab/test_driver_abuse.py

check-abuse: $(BUILD)/sepctl
	$(ABUSE)

check-kasan: $(BUILD)/sepctl
	$(ABUSE) --checked

check-parts: $(BUILD)/sepctl
	$(PYTHON) -m pytest -v --slow tests/lab/test_parts.py
