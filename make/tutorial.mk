# The C code in tensor.h's tutorial is compiled and run.

.PHONY: test-tutorial
TESTS += test-tutorial

$(BUILD)/tests/tutorial.c: include/tensor.h
	@mkdir -p $(@D)
	sed -n '/@code/,/@endcode/{/@endcode/q;/@code/d;s/^ \* \?//p}' $< > $@

$(BUILD)/tests/tutorial: %: %.c $(LIB)
	$(COMPILE_C) $< -o $@ $(LINK_LIB)

test-tutorial: $(BUILD)/tests/tutorial
	test "$$($< | tr '\n' ,)" = "10.0 10.0 10.0,20.0 20.0 20.0,30.0 30.0 30.0,"
