# make check-field   real programs under every way of recording; needs root and `.ci/install field`
# FIELD=--quick runs the part that `make test` does, and FIELD='-k redis' one program.

.PHONY: check-field
check-field: $(BUILD)/sepctl
	SEPCTL=$(abspath $(BUILD)/sepctl) $(PYTHON) tests/run.py tests/field --dist load $(FIELD)
