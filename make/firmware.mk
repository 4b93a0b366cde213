# Bare metal: the archives, and the programs that run against them under QEMU.

# A folder of build/ is a Rust target, then an optional core for -Ctarget-cpu.
M0 := thumbv6m-none-eabi
M4 := thumbv7em-none-eabihf
M7 := $(M4)/cortex-m7
M33 := thumbv8m.main-none-eabihf
M33_DSP := $(M33)/cortex-m33
M55 := $(M33)/cortex-m55
RISCV := riscv32imac-unknown-none-elf
RISCV_IMC := riscv32imc-unknown-none-elf
RISCV_FPU := riscv32imafc-unknown-none-elf
# The soft-float ABI. These use an FPU only in a core's folder.
M4_SOFT := thumbv7em-none-eabi
M33_SOFT := thumbv8m.main-none-eabi
SOFTFP_FOLDERS := $(M4_SOFT)/cortex-m4 $(M4_SOFT)/cortex-m7 $(M33_SOFT)/cortex-m33 $(M33_SOFT)/cortex-m55
# What `make firmware` builds.
FIRMWARE_TARGETS := $(M0) $(M4) $(M7) $(M33) $(M33_DSP) $(M55) $(RISCV) $(RISCV_IMC) $(RISCV_FPU)

# A board: where it boots, where flash and RAM begin (each has 4 MiB), and its emulator.
MICROBIT := 0 0 0x20000000 qemu-system-arm -M microbit \
  -global nrf51-soc.flash-size=0x400000 -global nrf51-soc.sram-size=0x400000
AN386 := 0 0 0x20000000 qemu-system-arm -M mps2-an386
AN500 := 0 0 0x20000000 qemu-system-arm -M mps2-an500
AN505 := 0x10000000 0x10000000 0x38000000 qemu-system-arm -M mps2-an505
AN547 := 0 0x28000000 0x21000000 qemu-system-arm -M mps3-an547
VIRT := 0x80000000 0x80000000 0x80400000 qemu-system-riscv32 -M virt -bios none

# $1 is a folder, $2 its board and $3 the C compiler's flags.
define folder_row
FIRMWARE_FOLDERS += $1
MEMORY_$1 := $(wordlist 1,3,$2)
QEMU_$1 := $(wordlist 4,$(words $2),$2)
CPU_$1 := $3
endef
add_folder = $(eval $(call folder_row,$(strip $1),$($(strip $2)),$3))
$(call add_folder,$(M0),                  MICROBIT, -mthumb -mcpu=cortex-m0)
$(call add_folder,$(M4),                  AN386,    -mthumb -mcpu=cortex-m4 -mfloat-abi=hard)
$(call add_folder,$(M7),                  AN500,    -mthumb -mcpu=cortex-m7 -mfloat-abi=hard)
$(call add_folder,$(M33),                 AN505,    -mthumb -mcpu=cortex-m33+nodsp -mfloat-abi=hard)
$(call add_folder,$(M33_DSP),             AN505,    -mthumb -mcpu=cortex-m33 -mfloat-abi=hard)
$(call add_folder,$(M55),                 AN547,    -mthumb -mcpu=cortex-m55 -mfloat-abi=hard)
$(call add_folder,$(M4_SOFT),             AN386,    -mthumb -mcpu=cortex-m4 -mfloat-abi=soft)
$(call add_folder,$(M4_SOFT)/cortex-m4,   AN386,    -mthumb -mcpu=cortex-m4 -mfloat-abi=softfp)
$(call add_folder,$(M4_SOFT)/cortex-m7,   AN500,    -mthumb -mcpu=cortex-m7 -mfloat-abi=softfp)
$(call add_folder,$(M33_SOFT),            AN505,    -mthumb -mcpu=cortex-m33+nodsp -mfloat-abi=soft)
$(call add_folder,$(M33_SOFT)/cortex-m33, AN505,    -mthumb -mcpu=cortex-m33 -mfloat-abi=softfp)
$(call add_folder,$(M33_SOFT)/cortex-m55, AN547,    -mthumb -mcpu=cortex-m55 -mfloat-abi=softfp)
$(call add_folder,$(RISCV),               VIRT,     -march=rv32imac -mabi=ilp32)
$(call add_folder,$(RISCV_IMC),           VIRT,     -march=rv32imc -mabi=ilp32)
$(call add_folder,$(RISCV_FPU),           VIRT,     -march=rv32imafc -mabi=ilp32f)

# The folder that $@ lies in, at any depth, and its Rust target.
target_of = $(firstword $(subst /, ,$1))
firmware_folder = $(lastword $(sort $(foreach folder,$(FIRMWARE_FOLDERS),$(if $(findstring /$(folder)/,$@),$(folder)))))
firmware_target = $(call target_of,$(firmware_folder))

# The QEMU_FLAGS of a program that calls board_instructions.
COUNT_INSTRUCTIONS = -icount shift=$(if $(filter riscv%,$(firmware_folder)),0,7),sleep=off,align=off

# The most detailed level that the defmt archives log.
export DEFMT_LOG ?= trace

EXAMPLE_DIR := c-examples/firmware
BOARD := $(wildcard $(EXAMPLE_DIR)/board/*)
ACCELERATOR := $(EXAMPLE_DIR)/accelerator.c $(EXAMPLE_DIR)/accelerator.h
FIRMWARE_HEADERS := $(HEADERS) $(wildcard tests/firmware/*.h) tests/c/levels_backend.h
FLASH_BYTES = 4M
RAM_BYTES = 4M
STACK_BYTES = 16K
QEMU_SECONDS = 120

LINK_FIRMWARE = $(call tool_prefix,$(firmware_target))gcc $(CPU_$(firmware_folder)) -std=c11 $(WARNINGS) -Os \
  -ffreestanding -nostdlib -ffunction-sections -fdata-sections -Iinclude -I$(EXAMPLE_DIR) -Wa,-I$(EXAMPLE_DIR) \
  -Wl,--defsym=boot_origin=$(word 1,$(MEMORY_$(firmware_folder))) \
  -Wl,--defsym=flash_origin=$(word 2,$(MEMORY_$(firmware_folder))),--defsym=flash_bytes=$(FLASH_BYTES) \
  -Wl,--defsym=ram_origin=$(word 3,$(MEMORY_$(firmware_folder))),--defsym=ram_bytes=$(RAM_BYTES) \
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

$(BUILD)/$1$2/board.elf: tests/firmware/board.c $(BOARD) $(FIRMWARE_HEADERS) | packages-firmware
	@mkdir -p $$(@D) && $$(LINK_FIRMWARE)

$(BUILD)/$1$2/conformance.elf: $(BUILD)/conformance_vectors.c
endef
$(foreach base,$(FIRMWARE_FOLDERS), \
  $(foreach folder,$(base) $(base)/verbose $(base)/defmt, \
    $(eval $(call firmware_rules,$(call target_of,$(folder)),$(folder:$(call target_of,$(folder))%=%)))))

$(BUILD)/%/digits.elf $(BUILD)/%/plain.elf: private RAM_BYTES = 32K
$(BUILD)/%/digits.elf: private STACK_BYTES = 4K
$(BUILD)/%/conformance.elf: private FIRMWARE_FLAGS = -Og

$(BUILD)/%/plain.elf: private FIRMWARE_FLAGS = -Wl,--fatal-warnings,-u,tensor_init $(@D)/libtensor.a
$(BUILD)/%/defmt/log.elf: private FIRMWARE_FLAGS = -T$(@D)/defmt.x
$(BUILD)/%/defmt/log_reentry.elf: private FIRMWARE_FLAGS = -T$(@D)/defmt.x -Wl,--wrap=tensor_port_panic

$(BUILD)/conformance_vectors.c: $(wildcard tests/python/*.py tests/python/*.h tests/python/*/*.py) $(HEADERS) | python-test
	$(PYTHON) tests/python/conformance.py $@

# With this clock, SysTick counts instructions.
$(BUILD)/%/instructions.out: private QEMU_FLAGS = -icount shift=8,sleep=off,align=off
$(BUILD)/%/board.out $(BUILD)/%/layers.out $(BUILD)/%/sound.out $(BUILD)/%/sweep.out: private QEMU_FLAGS = $(COUNT_INSTRUCTIONS)

# What a program prints. It fails the build if it exits with anything but 0.
$(BUILD)/%.out: $(BUILD)/%.elf
	@timeout $(QEMU_SECONDS) $(QEMU_$(firmware_folder)) $(QEMU_FLAGS) -display none -monitor none -serial none -net none \
	  -semihosting-config enable=on,target=native -kernel $< > $@ 2> $@.err || \
	  { echo "$< failed:"; tail -n 40 $@ $@.err; exit 1; }

DIGITS := $(FIRMWARE_TARGETS:%=$(BUILD)/%/digits.out)
MEASURED := $(patsubst %,$(BUILD)/$(M4)/%.out,digits minimal calls backend conformance instructions commands quantized layers levels sound sweep)
DEFMT_DECODE := $(LIBTENSOR_CACHE)/defmt-decode/debug/defmt-decode

.PHONY: firmware size sweep-firmware test-firmware lint-firmware train-digits
MORE_TESTS += test-firmware
LINTS += lint-firmware

firmware: $(DIGITS) ## build/<target>/libtensor.a for each microcontroller, and an example on each under QEMU
	@for folder in $(FIRMWARE_TARGETS); do echo "$$folder: $$(tail -n 1 $(BUILD)/$$folder/digits.out)"; done

size: $(MEASURED) | python-test ## flash, stack, tables and instructions on the Cortex-M4, beside their budgets
	@$(PYTHON) scripts/size.py $(BUILD)/$(M4)

sweep-firmware: $(BUILD)/$(M4)/sweep.out | python-test ## instructions of every op on the Cortex-M4; SWEEP=--publish updates the docs
	@$(PYTHON) scripts/sweep_firmware.py $< $(SWEEP)

$(DEFMT_DECODE): FORCE | rust
	$(CARGO) build --quiet --locked --manifest-path tests/firmware/defmt-decode/Cargo.toml --target-dir $(dir $(@D))

$(BUILD)/$(M4)/defmt/log.txt: $(BUILD)/$(M4)/defmt/log.out $(DEFMT_DECODE)
	$(DEFMT_DECODE) $(<:.out=.elf) $< > $@

test-firmware: firmware size $(BUILD)/$(M4)/defmt/log.txt $(BUILD)/$(M4)/defmt/log_reentry.out \
    $(FIRMWARE_TARGETS:%=$(BUILD)/%/plain.out) $(BUILD)/$(M4_SOFT)/cortex-m4/instructions.out \
    $(FIRMWARE_TARGETS:%=$(BUILD)/%/board.out) $(patsubst %,$(BUILD)/%/quantized.out,$(M0) $(M33_DSP) $(M55) $(RISCV)) \
    $(BUILD)/$(RISCV)/backend.out $(BUILD)/$(RISCV)/conformance.out $(BUILD)/$(M4)/files.out \
    $(BUILD)/$(M4)/fusion.out $(BUILD)/$(M55)/fusion.out
	$(PYTEST) tests/firmware

lint-firmware:
	scripts/cross-cargo.sh $(M0) clippy --no-default-features --features defmt -- -D warnings
	scripts/cross-cargo.sh $(M4) clippy -p libtensor-core -- -D warnings
	scripts/cross-cargo.sh $(RISCV) clippy -p libtensor-core -- -D warnings
	LIBTENSOR_RUSTFLAGS=-Ctarget-cpu=cortex-m55 scripts/cross-cargo.sh $(M33) clippy -p libtensor-core -- -D warnings
	$(CARGO) fmt --check --manifest-path tests/firmware/defmt-decode/Cargo.toml

train-digits: python-train
	$(PYTHON) $(EXAMPLE_DIR)/train.py
