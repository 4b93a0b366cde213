# rusticl alone caps a kernel's loops and divides inexactly, so the kernels' long paths run there too.

TESTS += test-kernel-paths-rusticl
.PHONY: test-kernel-paths-rusticl

test-kernel-paths-rusticl: $(SHARED_LIB) python-test
	RUSTICL_ENABLE=llvmpipe TENSOR_DEVICE=rusticl TENSOR_CACHE_DIR= \
	  $(PYTEST) -p no:cacheprovider tests/python/test_kernel_paths.py --device opencl
