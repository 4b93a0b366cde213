# The hosted archive for another Linux or for Android, and the command for another Linux.
# scripts/targets.txt names their tools.

LINUX_TARGETS := aarch64-unknown-linux-gnu armv7-unknown-linux-gnueabihf
ANDROID := aarch64-linux-android
target_column = $(shell awk '$$1 == "$1" { print $$$2 }' scripts/targets.txt)
tool_prefix = $(call target_column,$1,2)
emulator = $(call target_column,$1,3) -L /usr/$(patsubst %-,%,$(call tool_prefix,$1))

define linux_rule
$(LINUX_TARGETS:%=$(CARGO_TARGET_DIR)/%/$(1:dev=debug)/libtensor.a): \
    $(CARGO_TARGET_DIR)/%/$(1:dev=debug)/libtensor.a: FORCE | rust packages-cross
	scripts/cross-cargo.sh $$* build --profile $1 $(HOSTED)

$(LINUX_TARGETS:%=$(CARGO_TARGET_DIR)/%/$(1:dev=debug)/tensor): \
    $(CARGO_TARGET_DIR)/%/$(1:dev=debug)/tensor: FORCE | rust packages-cross
	scripts/cross-cargo.sh $$* build --profile $1 -p libtensor-cli

$(CARGO_TARGET_DIR)/$(ANDROID)/$(1:dev=debug)/libtensor.a: FORCE | rust packages-android
	scripts/cross-cargo.sh $(ANDROID) build --profile $1 $(HOSTED)
endef
$(foreach profile,$(sort dev $(PROFILE)),$(eval $(call linux_rule,$(profile))))

$(patsubst %,$(BUILD)/%/libtensor.a,$(LINUX_TARGETS) $(ANDROID)): $(BUILD)/%/libtensor.a: \
    $(CARGO_TARGET_DIR)/%/$(PROFILE_DIR)/libtensor.a $(BUILD)/.profile scripts/seal.sh
	scripts/seal.sh $< $@ $(call tool_prefix,$*)

$(LINUX_TARGETS:%=$(BUILD)/%/libtensor.so): $(BUILD)/%/libtensor.so: $(BUILD)/%/libtensor.a
	$(call tool_prefix,$*)gcc $(SHARE_ARCHIVE)

$(LINUX_TARGETS:%=$(BUILD)/%/tensor): $(BUILD)/%/tensor: $(CARGO_TARGET_DIR)/%/$(PROFILE_DIR)/tensor $(BUILD)/.profile
	install -D $< $@

MORE_TESTS += test-android
.PHONY: android test-android

android: $(BUILD)/$(ANDROID)/libtensor.a ## the archive for 64-bit Android, which needs no NDK

# A build would take over twice as long, and there is no C library to link it with.
test-android: | rust
	CARGO_INCREMENTAL=0 scripts/cross-cargo.sh $(ANDROID) check --quiet $(HOSTED)
