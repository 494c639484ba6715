foreach word [read [open words.txt]] { incr counts($word) }
puts [array size counts]
