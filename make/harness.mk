# The Python tests of tests/python: on the host and PoCL, and the op harness among them on other drivers.

TESTS += test-python
MORE_TESTS += test-harnesses test-kernel-paths-rusticl test-vector-layers-card
.PHONY: test-python test-harnesses test-kernel-paths-rusticl test-vector-layers-card

# How much of the op harness runs on OpenCL, where kernel builds are the cost; see docs/ops.md.
POCL_EFFORT ?= quick

test-python: all python-test $(RESNET) $(LABELS)
	$(ONE_BUILD_A_KERNEL) $(PYTEST) -n $(JOBS) --dist worksteal --effort $(POCL_EFFORT) tests/python \
	  --ignore tests/python/models

# test-harness-NAME runs the op harness on Oclgrind, on rusticl, or under a profile of the strict driver.
EFFORT ?= quick
HARNESS = $(PYTEST) -p no:cacheprovider tests/python/test_ops.py --device opencl --effort $(EFFORT) $(HARNESS_FLAGS)
ON_RUSTICL := RUSTICL_ENABLE=llvmpipe TENSOR_DEVICE=rusticl
test-harness-%: export TENSOR_CACHE_DIR =

test-harness-%: $(SHARED_LIB) $(STRICT) python-test
	STRICT_PROFILE=$* OPENCL_DYLIB_PATH=$(STRICT) TENSOR_DEVICE=strict $(ONE_BUILD_A_KERNEL) $(HARNESS) -s $(STRICT_CHOICE)

# For time, `make test-all` gives the profiles the kernels that depend most on limits, and spares Oclgrind one.
test-harnesses: STRICT_CHOICE = -k 'add-u8 or sum-f32 or (softmax and not log) or matmul-f32 or conv2d'
test-harnesses: OCLGRIND_CHOICE = -k 'not matmul-q4_0'
test-harnesses: $(addprefix test-harness-,mali intel vivante discrete embedded oclgrind rusticl)

test-harness-rusticl: $(SHARED_LIB) python-test packages-drivers
	$(ON_RUSTICL) $(HARNESS)

# Oclgrind reports to its log, and lets the program go on.
test-harness-oclgrind: $(SHARED_LIB) python-test packages-drivers
	OPENCL_DYLIB_PATH=liboclgrind-rt.so TENSOR_DEVICE=oclgrind \
	  oclgrind --data-races --check-api --max-errors 10 --log $(BUILD)/oclgrind.log \
	  $(HARNESS) $(OCLGRIND_CHOICE)
	@cat $(BUILD)/oclgrind.log && test ! -s $(BUILD)/oclgrind.log

# rusticl alone caps a kernel's loops and divides inexactly, so the kernels' long paths run there too.
test-kernel-paths-rusticl: $(SHARED_LIB) python-test packages-drivers
	$(ON_RUSTICL) TENSOR_CACHE_DIR= $(PYTEST) -p no:cacheprovider tests/python/test_kernel_paths.py --device opencl

# A card takes over more of these layers than PoCL does, and through local memory.
test-vector-layers-card: $(SHARED_LIB) $(STRICT) python-test
	STRICT_PROFILE=discrete OPENCL_DYLIB_PATH=$(STRICT) TENSOR_DEVICE=strict TENSOR_CACHE_DIR= $(ONE_BUILD_A_KERNEL) \
	  $(PYTEST) -p no:cacheprovider tests/python/test_vector_layers.py --device opencl -k 'take_over or squeeze'
