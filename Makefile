# `make help` lists the targets. Each topic's rules are in make/<topic>.mk.

# The Cargo profile: release (fat LTO), quick (optimised and incremental) or dev.
PROFILE ?= release
BUILD ?= build
CARGO ?= cargo
CARGO_TARGET_DIR ?= target
# Only from the command line: build environments often export a TARGET of their own.
TARGET :=
CFLAGS ?= -O2
CXXFLAGS ?= -O2
JOBS ?= $(shell nproc)

# What is downloaded or built once for all checkouts: models, Python packages and cross sysroots.
export LIBTENSOR_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/libtensor-dev
export LIBTENSOR_MODELS ?= $(LIBTENSOR_CACHE)/models
export LIBTENSOR_VENV ?= $(LIBTENSOR_CACHE)/venv
export LIBTENSOR_BUILD := $(abspath $(BUILD))

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
RUST_HOST := $(shell rustc --print host-tuple 2> /dev/null)
SONAME := libtensor.so.$(firstword $(subst ., ,$(VERSION)))
PROFILE_DIR := $(PROFILE:dev=debug)
MODELS := $(LIBTENSOR_MODELS)
PYTHON := $(LIBTENSOR_VENV)/bin/python
LIB := $(BUILD)/libtensor.a
SHARED_LIB := $(BUILD)/libtensor.so
COMMAND := $(BUILD)/tensor
HOSTED := --no-default-features --features hosted
SYSTEM_LIBS := -lpthread -ldl -lm
HEADERS := $(wildcard include/*.* include/tensor/*)
WARNINGS := -Wall -Wextra -Werror -pedantic
COMPILE_C = $(CC) -std=c11 $(WARNINGS) -Iinclude $(CPPFLAGS) $(CFLAGS)
COMPILE_CXX = $(CXX) -std=c++17 $(WARNINGS) -Iinclude $(CPPFLAGS) $(CXXFLAGS)
LINK_LIB = $(LDFLAGS) -Wl,--gc-sections $(LIB) $(LDLIBS) $(SYSTEM_LIBS)
SHARE_ARCHIVE = -shared -o $@ $(LDFLAGS) -Wl,-soname,$(SONAME),--gc-sections,-z,defs \
  -Wl,--whole-archive $< -Wl,--no-whole-archive $(SYSTEM_LIBS)
EXAMPLES := $(patsubst c-examples/%,$(BUILD)/%,$(basename $(wildcard c-examples/*.c c-examples/*.cpp)))

# Cargo, and the tests that run other builds, schedule their own jobs.
unexport MAKEFLAGS MFLAGS
MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all lib demo clean help FORCE

all: lib $(COMMAND) $(EXAMPLES) ## the libraries, the `tensor` command and the examples, in build/
lib: $(LIB) $(SHARED_LIB) ## the libraries alone

$(CARGO_TARGET_DIR)/$(PROFILE_DIR)/libtensor.a: FORCE | rust
	$(CARGO) build --profile $(PROFILE) $(HOSTED)

$(CARGO_TARGET_DIR)/$(PROFILE_DIR)/tensor: FORCE | rust
	$(CARGO) build --profile $(PROFILE) -p libtensor-cli

# Touched when PROFILE changes, so that the archives follow it.
$(BUILD)/.profile: FORCE
	@mkdir -p $(@D) && echo $(PROFILE) | cmp -s - $@ || echo $(PROFILE) > $@

$(LIB): $(CARGO_TARGET_DIR)/$(PROFILE_DIR)/libtensor.a $(BUILD)/.profile scripts/seal.sh
	scripts/seal.sh $< $@

$(COMMAND): $(CARGO_TARGET_DIR)/$(PROFILE_DIR)/tensor $(BUILD)/.profile
	install $< $@

$(SHARED_LIB): $(LIB)
	$(CC) $(SHARE_ARCHIVE)
	ln -sf $(@F) $(@D)/$(SONAME)

$(BUILD)/%: c-examples/%.c $(LIB) $(HEADERS) $(wildcard c-examples/*.h) | packages-examples
	$(COMPILE_C) $< -o $@ $(LINK_LIB)

$(BUILD)/%: c-examples/%.cpp $(LIB) $(HEADERS) $(wildcard c-examples/*.h) | packages-examples
	$(COMPILE_CXX) $< -o $@ $(LINK_LIB)

# The other files use the names that these define.
BASICS := make/setup.mk make/cross.mk
include $(BASICS)

demo: packages-demo $(BUILD)/classify $(RESNET) $(LABELS) ## classify a photo of a cat with ResNet-18
	$(BUILD)/classify --labels $(LABELS) $(RESNET) c-examples/data/chelsea.png

clean: ## remove build/ and Cargo's output
	rm -rf $(BUILD)
	$(CARGO) clean

help:
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 30

include $(filter-out $(BASICS),$(sort $(wildcard make/*.mk)))
