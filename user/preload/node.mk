$(eval $(call embed,node_start,user/preload/node_start.cjs))
