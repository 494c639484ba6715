# $(eval $(call embed,NAME,FILE)) puts a file into sepctl; base/embed.h reads it.
define embed
OBJECTS += $(BUILD)/embedded/$1.o
$(BUILD)/embedded/$1.o: $2 user/base/embed.S
	@mkdir -p $$(@D)
	$$(CC) -DNAME=$1 -DFILE='"$2"' -c user/base/embed.S -o $$@
endef
