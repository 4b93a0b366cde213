# The C code in tensor.h's tutorial and in the README is compiled and run.

.PHONY: test-tutorial
TESTS += test-tutorial

$(BUILD)/tests/tutorial.c: include/tensor.h
	@mkdir -p $(@D)
	sed -n '/@code/,/@endcode/{/@endcode/q;/@code/d;s/^ \* \?//p}' $< > $@

$(BUILD)/tests/readme.c: README.md
	@mkdir -p $(@D)
	{ printf '#include <stdio.h>\n#include <tensor.h>\nint main(void) {\n'; \
	  sed -n '/^```c$$/,/^```$$/{/^```$$/q;/^```/d;p}' $<; echo '}'; } > $@

$(BUILD)/tests/tutorial $(BUILD)/tests/readme: %: %.c $(LIB)
	$(COMPILE_C) $< -o $@ $(LINK_LIB)

test-tutorial: $(BUILD)/tests/tutorial $(BUILD)/tests/readme
	test "$$($< | tr '\n' ,)" = "10.0 10.0 10.0,20.0 20.0 20.0,30.0 30.0 30.0,"
	test "$$($(word 2,$^))" = "7 0 0 22"
