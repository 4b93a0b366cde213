# Files and DLPack. Debian's dlpack.h is older than 1.0, so the tests take the one in Apache TVM's FFI package.

DLPACK_INCLUDE = -isystem $(LIBTENSOR_VENV)/lib/python*/site-packages/tvm_ffi/include

$(BUILD)/tests/dlpack: private CPPFLAGS += $(DLPACK_INCLUDE)
$(BUILD)/tests/dlpack: private LDLIBS += -lOpenCL
$(BUILD)/tests/dlpack: | python-test

TESTS += test-dlpack-headers
.PHONY: test-dlpack-headers

# The two headers name one struct, in either order, in C99 and in C++.
test-dlpack-headers: | python-test
	@for order in 'tensor.h dlpack/dlpack.h' 'dlpack/dlpack.h tensor.h'; do \
	  for compile in '$(COMPILE_C) -std=c99 -xc' '$(COMPILE_CXX) -xc++'; do \
	    { printf '#include <%s>\n' $$order; \
	      echo 'tensor_t (*from)(tensor_context *, DLManagedTensorVersioned *) = tensor_from_dlpack;'; } | \
	    $$compile $(DLPACK_INCLUDE) -fsyntax-only - || exit; \
	  done; \
	done

$(BUILD)/file_scaling: bench/file_scaling.c $(LIB) $(HEADERS)
	$(COMPILE_C) $< -o $@ $(LINK_LIB)

.PHONY: bench-files

bench-files: $(BUILD)/file_scaling ## time loading files of 300, 3,000 and 30,000 tensors
	$<

test-firmware: $(BUILD)/thumbv7em-none-eabihf/files.out
