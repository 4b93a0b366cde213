# What the tests of the C and C++ APIs need besides the library.

$(BUILD)/tests/kernels: LDLIBS += -lOpenCL
$(BUILD)/tests/wrapper: CXXFLAGS += -fno-exceptions -fno-rtti
