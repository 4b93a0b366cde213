# The classifier as a program: what a frame costs, and how it fails.

AUDITED := malloc calloc realloc posix_memalign tensor_opencl_open tensor_write tensor_read

.PHONY: test-classify
TESTS += test-classify

$(BUILD)/classify.o: c-examples/classify.c $(HEADERS) | packages-examples
	@mkdir -p $(@D)
	$(COMPILE_C) -c $< -o $@

$(BUILD)/classify-audited: tests/classify/audit.c $(BUILD)/classify.o $(LIB)
	$(COMPILE_C) $(filter-out $(LIB),$^) -o $@ $(AUDITED:%=-Wl,--wrap=%) $(LINK_LIB)

# With the kernel cache on, as a user has it.
test-classify: export TENSOR_CACHE_DIR = $(LIBTENSOR_BUILD)/tests/kernel-cache
test-classify: $(BUILD)/classify $(BUILD)/classify-audited python-test $(RESNET) $(LABELS)
	$(PYTEST) tests/classify
