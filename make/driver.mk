# The strict OpenCL driver of tests/driver/strict, and the tests that run on it.

MORE_TESTS += test-check test-driver
.PHONY: test-check test-driver soak

STRICT := $(abspath $(BUILD))/tests/libstrict.so
ANDROID_MOCKS := $(abspath $(BUILD))/tests/android-mocks
DRIVER_TESTS := $(BUILD)/tests/driver

$(STRICT): $(wildcard tests/driver/strict/*) | packages-pocl
	@mkdir -p $(@D)
	$(COMPILE_C) -shared -fPIC -Wl,-Bsymbolic $(filter %.c,$^) -o $@ $(SYSTEM_LIBS)

$(ANDROID_MOCKS)/%.so: tests/driver/android/%.c
	@mkdir -p $(@D)
	$(COMPILE_C) -shared -fPIC -DSTRICT_LIBRARY='"$(STRICT)"' $< -o $@ -ldl

$(DRIVER_TESTS): $(wildcard tests/driver/*.[ch]) $(STRICT) $(LIB) $(HEADERS) tests/c/check.h \
    $(ANDROID_MOCKS)/pixel.so $(ANDROID_MOCKS)/vndksupport.so
	$(COMPILE_C) -DSTRICT_LIBRARY='"$(STRICT)"' -DANDROID_MOCKS='"$(ANDROID_MOCKS)"' $(filter %.c,$^) -o $@ $(STRICT) $(LINK_LIB)

test-driver: $(DRIVER_TESTS)
	$(ONE_BUILD_A_KERNEL) $<

test-check: $(COMMAND) $(SHARED_LIB) $(STRICT) python-test
	$(ONE_BUILD_A_KERNEL) $(PYTEST) -p no:cacheprovider tests/check

soak: export SOAK_FRAMES ?= 1000000
soak: $(DRIVER_TESTS) ## a million frames, or SOAK_FRAMES, on the strict driver
	for test in soak_with_copies soak_with_shared_memory; do POCL_DEVICES=basic $< $$test || exit; done
	@echo "After $$SOAK_FRAMES frames, the heap, the pool and the driver's objects are as they were."
