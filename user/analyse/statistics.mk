# Linked statically: the few distributions used are small, and loading all of GSL and its BLAS
# would slow the start of every command.
LIBS := -l:libgsl.a $(LIBS)
