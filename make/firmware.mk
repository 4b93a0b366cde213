# Bare metal: the archives, and the programs that run against them under QEMU.

M0 := thumbv6m-none-eabi
M4 := thumbv7em-none-eabihf
M33 := thumbv8m.main-none-eabihf
RISCV := riscv32imac-unknown-none-elf
FIRMWARE_TARGETS := $(M0) $(M4) $(M33) $(RISCV)
# The soft-float ABI. These use an FPU only in a core's folder, as build/<target>/cortex-m4/libtensor.a.
M4_SOFT := thumbv7em-none-eabi
M33_SOFT := thumbv8m.main-none-eabi
FPU_FOLDERS := $(M4_SOFT)/cortex-m4 $(M4_SOFT)/cortex-m7 $(M33_SOFT)/cortex-m33

# For each: the compiler's flags, where flash and RAM begin, and the emulator.
CPU_$(M0) := -mcpu=cortex-m0 -mthumb
MEMORY_$(M0) := 0 0x20000000
QEMU_$(M0) := qemu-system-arm -M microbit -global nrf51-soc.sram-size=32768
CPU_$(M4) := -mcpu=cortex-m4 -mthumb -mfloat-abi=hard
MEMORY_$(M4) := 0 0x20000000
QEMU_$(M4) := qemu-system-arm -M mps2-an386
CPU_$(M33) := -mcpu=cortex-m33 -mthumb -mfloat-abi=hard
MEMORY_$(M33) := 0x10000000 0x30000000
QEMU_$(M33) := qemu-system-arm -M mps2-an505
CPU_$(M4_SOFT) := -mcpu=cortex-m4 -mthumb -mfloat-abi=softfp
MEMORY_$(M4_SOFT) := $(MEMORY_$(M4))
QEMU_$(M4_SOFT) := $(QEMU_$(M4))
CPU_$(RISCV) := -march=rv32imac -mabi=ilp32
MEMORY_$(RISCV) := 0x80000000 0x80400000
QEMU_$(RISCV) := qemu-system-riscv32 -M virt -bios none

# The most detailed level that the defmt archives log.
export DEFMT_LOG ?= trace

EXAMPLE_DIR := c-examples/firmware
BOARD := $(wildcard $(EXAMPLE_DIR)/board/*)
ACCELERATOR := $(EXAMPLE_DIR)/accelerator.c $(EXAMPLE_DIR)/accelerator.h
FIRMWARE_HEADERS := $(HEADERS) $(wildcard tests/firmware/*.h)
FLASH_BYTES = 4M
RAM_BYTES = 256K
STACK_BYTES = 16K
firmware_target = $(filter $(FIRMWARE_TARGETS) $(M4_SOFT),$(subst /, ,$@))

LINK_FIRMWARE = $(call tool_prefix,$(firmware_target))gcc $(CPU_$(firmware_target)) -std=c11 $(WARNINGS) -Os \
  -ffreestanding -nostdlib -ffunction-sections -fdata-sections -Iinclude -I$(EXAMPLE_DIR) -Wa,-I$(EXAMPLE_DIR) \
  -Wl,--defsym=flash_origin=$(word 1,$(MEMORY_$(firmware_target))),--defsym=flash_bytes=$(FLASH_BYTES) \
  -Wl,--defsym=ram_origin=$(word 2,$(MEMORY_$(firmware_target))),--defsym=ram_bytes=$(RAM_BYTES) \
  -Wl,--defsym=stack_bytes=$(STACK_BYTES),--gc-sections,-z,noexecstack,-Map=$(@:.elf=.map) \
  $(addprefix -T,$(filter %.ld,$^)) $(FIRMWARE_FLAGS) $(filter %.c,$^) $(filter %.a,$^) -lgcc -o $@

# $1 is the target, and $2 a variant: an optional /CORE, then an optional /FEATURE. They share what Cargo has built.
define firmware_rules
$(CARGO_TARGET_DIR)$2/$1/firmware/libtensor.a: FORCE | rust
	$(patsubst %,LIBTENSOR_RUSTFLAGS=-Ctarget-cpu=%,$(filter cortex-%,$(subst /, ,$2))) \
	scripts/cross-cargo.sh $1 build --profile firmware --no-default-features \
	  $(patsubst %,--features %,$(filter-out cortex-%,$(subst /, ,$2))) --target-dir $(CARGO_TARGET_DIR)$2

$(BUILD)/$1$2/libtensor.a: export CARGO_BUILD_BUILD_DIR = $(abspath $(CARGO_TARGET_DIR))
$(BUILD)/$1$2/libtensor.a: $(CARGO_TARGET_DIR)$2/$1/firmware/libtensor.a scripts/seal.sh | packages-firmware
	@scripts/seal.sh $$< $$@ $$(call tool_prefix,$1)

$(BUILD)/$1$2/digits.elf: $(EXAMPLE_DIR)/digits.c $(wildcard $(EXAMPLE_DIR)/*.safetensors) $(ACCELERATOR) \
    $(BOARD) $(HEADERS) $(BUILD)/$1$2/libtensor.a
	@$$(LINK_FIRMWARE)

$(BUILD)/$1$2/plain.elf: $(EXAMPLE_DIR)/digits.c $(wildcard $(EXAMPLE_DIR)/*.safetensors) $(ACCELERATOR) \
    $(filter-out %.ld,$(BOARD)) tests/firmware/plain.ld $(HEADERS) $(BUILD)/$1$2/libtensor.a
	@$$(LINK_FIRMWARE)

$(BUILD)/$1$2/%.elf: tests/firmware/%.c $(ACCELERATOR) $(BOARD) $(FIRMWARE_HEADERS) $(BUILD)/$1$2/libtensor.a
	@$$(LINK_FIRMWARE)

$(BUILD)/$1$2/conformance.elf: $(BUILD)/conformance_vectors.c
endef
target_of = $(firstword $(subst /, ,$1))
$(foreach base,$(FIRMWARE_TARGETS) $(M4_SOFT) $(M33_SOFT) $(FPU_FOLDERS), \
  $(foreach folder,$(base) $(base)/verbose $(base)/defmt, \
    $(eval $(call firmware_rules,$(call target_of,$(folder)),$(folder:$(call target_of,$(folder))%=%)))))

$(BUILD)/%/digits.elf $(BUILD)/%/plain.elf: private RAM_BYTES = 32K
$(BUILD)/%/digits.elf: private STACK_BYTES = 4K
$(BUILD)/$(M0)/%.elf: private FLASH_BYTES = 256K
$(BUILD)/%/conformance.elf: private FIRMWARE_FLAGS = -Og

$(BUILD)/%/plain.elf: private FIRMWARE_FLAGS = -Wl,--fatal-warnings,-u,tensor_init $(@D)/libtensor.a
$(BUILD)/%/defmt/log.elf: private FIRMWARE_FLAGS = -T$(@D)/defmt.x
$(BUILD)/%/defmt/log_reentry.elf: private FIRMWARE_FLAGS = -T$(@D)/defmt.x -Wl,--wrap=tensor_port_panic

$(BUILD)/conformance_vectors.c: $(wildcard tests/python/*.py tests/python/*.h tests/python/*/*.py) $(HEADERS) | python-test
	$(PYTHON) tests/python/conformance.py $@

# With this clock, SysTick counts instructions.
$(BUILD)/%/instructions.out: private QEMU_FLAGS = -icount shift=8,sleep=off,align=off

# What a program prints. It fails the build if it exits with anything but 0.
$(BUILD)/%.out: $(BUILD)/%.elf
	@timeout 120 $(QEMU_$(firmware_target)) $(QEMU_FLAGS) -display none -monitor none -serial none -net none \
	  -semihosting-config enable=on,target=native -kernel $< > $@ 2> $@.err || \
	  { echo "$< failed:"; tail -n 40 $@ $@.err; exit 1; }

DIGITS := $(FIRMWARE_TARGETS:%=$(BUILD)/%/digits.out)
MEASURED := $(patsubst %,$(BUILD)/$(M4)/%.out,digits minimal calls backend conformance instructions commands)
DEFMT_DECODE := $(LIBTENSOR_CACHE)/defmt-decode/debug/defmt-decode

.PHONY: firmware size test-firmware lint-firmware train-digits
MORE_TESTS += test-firmware
LINTS += lint-firmware

firmware: $(DIGITS) ## build/<target>/libtensor.a for four microcontrollers, and an example on each under QEMU
	@for out in $^; do echo "$$(basename $$(dirname $$out)): $$(tail -n 1 $$out)"; done

size: $(MEASURED) | python-test ## flash, stack, tables and instructions on the Cortex-M4, beside their budgets
	@$(PYTHON) scripts/size.py $(BUILD)/$(M4)

$(DEFMT_DECODE): FORCE | rust
	$(CARGO) build --quiet --locked --manifest-path tests/firmware/defmt-decode/Cargo.toml --target-dir $(dir $(@D))

$(BUILD)/$(M4)/defmt/log.txt: $(BUILD)/$(M4)/defmt/log.out $(DEFMT_DECODE)
	$(DEFMT_DECODE) $(<:.out=.elf) $< > $@

test-firmware: firmware size $(BUILD)/$(M4)/defmt/log.txt $(BUILD)/$(M4)/defmt/log_reentry.out \
    $(FIRMWARE_TARGETS:%=$(BUILD)/%/plain.out) $(BUILD)/$(M4_SOFT)/cortex-m4/instructions.out \
    $(BUILD)/$(RISCV)/backend.out $(BUILD)/$(RISCV)/conformance.out $(BUILD)/$(M4)/files.out
	$(PYTEST) tests/firmware

lint-firmware:
	scripts/cross-cargo.sh $(M0) clippy --no-default-features --features defmt -- -D warnings
	$(CARGO) fmt --check --manifest-path tests/firmware/defmt-decode/Cargo.toml

train-digits: python-train
	$(PYTHON) $(EXAMPLE_DIR)/train.py
