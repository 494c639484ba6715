$(eval $(call embed,presets,user/events/presets.json))
