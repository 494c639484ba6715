$(eval $(call embed,python_start,user/preload/sitecustomize.py))
