$(eval $(call embed,python_start,user/preload/sitecustomize.py))
$(eval $(call embed,pytest_plugin,user/preload/pytest_rounds.py))
