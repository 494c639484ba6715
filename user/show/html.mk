# The viewer's scripts share one scope, and main.js starts them.
WEB := user/show/html/web

$(BUILD)/generated/page.js: $(filter-out %/main.js,$(sort $(wildcard $(WEB)/*.js))) $(WEB)/main.js
	@mkdir -p $(@D)
	cat $^ >$@

$(eval $(call embed,page_opening,$(WEB)/opening.html))
$(eval $(call embed,page_style,$(WEB)/style.css))
$(eval $(call embed,page_script,$(BUILD)/generated/page.js))
