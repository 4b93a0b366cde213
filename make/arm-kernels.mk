# Arm's GEMM microkernels: their results on emulated cores, and static estimates of their speed.

MORE_TESTS += test-arm-microkernels test-arm-inner-loops
.PHONY: test-arm-microkernels test-arm-inner-loops

ARM_MICROKERNELS := $(BUILD)/tests/microkernels-
ARM_LISTING := $(CARGO_TARGET_DIR)/$(AARCH64)/quick/libtensor_core.s
LLVM_MCA ?= llvm-mca-19

$(LINUX_TARGETS:%=$(ARM_MICROKERNELS)%): $(ARM_MICROKERNELS)%: \
    tests/arm/microkernels.c $(CARGO_TARGET_DIR)/%/debug/libtensor.a $(HEADERS) tests/c/check.h
	@mkdir -p $(@D)
	$(call tool_prefix,$*)gcc -std=c11 $(WARNINGS) -O1 -Iinclude $(filter %.c %.a,$^) -o $@ -Wl,--gc-sections $(SYSTEM_LIBS)

# Runs them for target $1 on core $2, which has the instruction sets $3.
on_core = $(call emulator,$1) -cpu $2 $(ARM_MICROKERNELS)$1 $3 portable

test-arm-microkernels: $(LINUX_TARGETS:%=$(ARM_MICROKERNELS)%)
	$(call on_core,aarch64-unknown-linux-gnu,max,neon-i8mm neon-dotprod neon)
	$(call on_core,aarch64-unknown-linux-gnu,cortex-a76,neon-dotprod neon)
	$(call on_core,aarch64-unknown-linux-gnu,cortex-a53,neon)
	$(call on_core,armv7-unknown-linux-gnueabihf,cortex-a7,neon)
	$(call on_core,armv7-unknown-linux-gnueabihf,cortex-r5f)

# The core alone, optimised as for a release. The listing lies in Cargo's folder, so that the two are removed together.
$(ARM_LISTING): FORCE | rust
	CARGO_INCREMENTAL=0 scripts/cross-cargo.sh $(AARCH64) rustc --profile quick -p libtensor-core --lib -- \
	  -Ccodegen-units=1 --emit asm=$(abspath $@)

test-arm-inner-loops: $(ARM_LISTING) packages-mca packages-python ## estimate aarch64's inner loops with llvm-mca
	python3 tests/arm/inner_loops.py $(LLVM_MCA) $<
