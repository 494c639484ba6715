$(eval $(call embed,presets,user/events/presets.json))

$(BUILD)/generated/event_tables.gz: $(sort $(wildcard user/events/tables/*.txt))
	@mkdir -p $(@D)
	cat $^ | gzip -9n > $@

$(eval $(call embed,event_tables,$(BUILD)/generated/event_tables.gz))
