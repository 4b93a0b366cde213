# What the other rules need from outside: Rust, Debian and Python packages, models and cross targets.

RESNET := $(MODELS)/resnet18.a1_in1k-model.safetensors
LABELS := $(MODELS)/imagenet-labels.txt
SMOLLM := $(addprefix $(MODELS)/SmolLM2-135M-Instruct-,config.json model.safetensors tokenizer.json)

.PHONY: rust

rust: packages-build
	@command -v $(CARGO) > /dev/null || { echo "libtensor needs Rust: see https://rustup.rs" >&2; exit 1; }

# packages-GROUP: that group of scripts/debian-packages.txt.
packages-%: FORCE
	@scripts/install-debian.sh $*

# python-NAME: scripts/requirements-NAME.txt, in the environment of $(PYTHON).
python-%: packages-python FORCE
	@scripts/install-python.sh scripts/requirements-$*.txt

$(MODELS)/%: | packages-download
	@scripts/download-model.sh $* $(@D)

$(LABELS): $(MODELS)/resnet-50-config.json
	python3 scripts/imagenet_labels.py < $< > $@

# The hosted archive for another Linux, with the GNU tools that scripts/targets.txt names.
LINUX_TARGETS := aarch64-unknown-linux-gnu armv7-unknown-linux-gnueabihf
tool_prefix = $(shell awk '$$1 == "$1" { print $$2 }' scripts/targets.txt)

define linux_rule
$(LINUX_TARGETS:%=$(CARGO_TARGET_DIR)/%/$(1:dev=debug)/libtensor.a): \
    $(CARGO_TARGET_DIR)/%/$(1:dev=debug)/libtensor.a: FORCE | rust packages-cross
	scripts/cross-cargo.sh $$* build --profile $1 $(HOSTED)
endef
$(foreach profile,$(sort dev $(PROFILE)),$(eval $(call linux_rule,$(profile))))

$(LINUX_TARGETS:%=$(BUILD)/%/libtensor.a): $(BUILD)/%/libtensor.a: \
    $(CARGO_TARGET_DIR)/%/$(PROFILE_DIR)/libtensor.a $(BUILD)/.profile scripts/seal.sh
	scripts/seal.sh $< $@ $(call tool_prefix,$*)

$(LINUX_TARGETS:%=$(BUILD)/%/libtensor.so): $(BUILD)/%/libtensor.so: $(BUILD)/%/libtensor.a
	$(call tool_prefix,$*)gcc $(SHARE_ARCHIVE)
