# The tests of the C and C++ APIs, in tests/c.

TESTS += test-c test-dlpack-headers
.PHONY: test-c test-dlpack-headers

C_TESTS := $(notdir $(basename $(wildcard tests/c/*.c tests/c/*.cpp)))
C_TEST_INPUTS := $(LIB) $(HEADERS) $(wildcard tests/c/*.h tests/c/*.hpp)
DEVICES ?= host opencl

# Each program in tests/c runs once for each device, which is its argument.
test-c: $(C_TESTS:%=test-c-%)

test-c-%: $(BUILD)/tests/% FORCE
	@for device in $(DEVICES); do echo "$< $$device"; $< $$device || exit; done

$(BUILD)/tests/%: tests/c/%.c $(C_TEST_INPUTS)
	@mkdir -p $(@D)
	$(COMPILE_C) $< -o $@ $(LINK_LIB)

$(BUILD)/tests/%: tests/c/%.cpp $(C_TEST_INPUTS)
	@mkdir -p $(@D)
	$(COMPILE_CXX) $< -o $@ $(LINK_LIB)

$(BUILD)/tests/kernels: LDLIBS += -lOpenCL
$(BUILD)/tests/wrapper: CXXFLAGS += -fno-exceptions -fno-rtti

# Debian's dlpack.h is older than 1.0, so the tests take the one in Apache TVM's FFI package.
DLPACK_INCLUDE = -isystem $(LIBTENSOR_VENV)/lib/python*/site-packages/tvm_ffi/include

$(BUILD)/tests/dlpack: private CPPFLAGS += $(DLPACK_INCLUDE)
$(BUILD)/tests/dlpack: private LDLIBS += -lOpenCL
$(BUILD)/tests/dlpack: | python-test

# The two headers name one struct, in either order, in C99 and in C++.
test-dlpack-headers: | python-test
	@for order in 'tensor.h dlpack/dlpack.h' 'dlpack/dlpack.h tensor.h'; do \
	  for compile in '$(COMPILE_C) -std=c99 -xc' '$(COMPILE_CXX) -xc++'; do \
	    { printf '#include <%s>\n' $$order; \
	      echo 'tensor_t (*from)(tensor_context *, DLManagedTensorVersioned *) = tensor_from_dlpack;'; } | \
	    $$compile $(DLPACK_INCLUDE) -fsyntax-only - || exit; \
	  done; \
	done
