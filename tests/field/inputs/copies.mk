# Many processes of a millisecond or two.
all: $(patsubst %,%.part,$(shell seq 100))
	cat $^ | md5sum

%.part:
	head -n $*0 words.txt | sort > $@
