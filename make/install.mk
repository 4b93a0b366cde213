# Installing and packaging. TARGET=<Rust target> takes a cross build in place of this machine's.
# For firmware it may be any folder of firmware.mk, such as thumbv8m.main-none-eabihf/cortex-m55.

PREFIX ?= /usr/local
# Relative to PREFIX.
LIBDIR ?= lib

BUILT := $(BUILD)$(TARGET:%=/%)
BARE_METAL := $(findstring -none-,$(TARGET))
# Linking a shared library or the command for Android would take the NDK.
ARCHIVE_ONLY := $(BARE_METAL)$(filter $(ANDROID),$(TARGET))
TARGET_LIBS := $(if $(BARE_METAL),,$(filter-out $(if $(ARCHIVE_ONLY),-lpthread),$(SYSTEM_LIBS)))
INSTALLED_LIBS := $(BUILT)/libtensor.a $(if $(ARCHIVE_ONLY),,$(BUILT)/libtensor.so)
# The target's command, and this machine's, which writes the manual page and the completions for it.
COMMANDS := $(if $(ARCHIVE_ONLY),,$(sort $(BUILT)/tensor $(COMMAND)))
INSTALLED := $(INSTALLED_LIBS) $(COMMANDS)
MACHINE = $(or $(TARGET),$(RUST_HOST))
PACKAGE = libtensor-$(VERSION)-$(subst /,-,$(MACHINE))
DEBIAN_ARCH = $(shell dpkg-architecture -t $$($(call tool_prefix,$(TARGET))gcc -dumpmachine) -q DEB_HOST_ARCH 2> /dev/null)
GLIBC = $(shell readelf -V $(BUILT)/libtensor.so $(BUILT)/tensor | sed -n 's/.*Name: GLIBC_\([0-9.]*\) .*/\1/p' | sort -V | tail -n 1)
STAGE := $(BUILD)/stage

install_root = $(DESTDIR)$(PREFIX)
install_lib = $(install_root)/$(LIBDIR)
fill_in = sed -e 's|@VERSION@|$(VERSION)|' -e 's|@SONAME@|$(SONAME)|' \
  -e 's|@SYSTEM_LIBS@|$(TARGET_LIBS)|' \
  -e 's|@LIBDIR_TO_PREFIX@|$(shell echo '$(LIBDIR:%/=%)' | sed 's|[^/][^/]*|..|g')|'
install_template = $(fill_in) packaging/$1.in | install -D -m 644 /dev/stdin "$(install_lib)/$2/$1"

MANUAL_PAGE := share/man/man1/tensor.1
BASH_COMPLETIONS := share/bash-completion/completions/tensor
ZSH_COMPLETIONS := share/zsh/site-functions/_tensor
FISH_COMPLETIONS := share/fish/vendor_completions.d/tensor.fish
COMMAND_FILES := bin/tensor $(MANUAL_PAGE) $(BASH_COMPLETIONS) $(ZSH_COMPLETIONS) $(FISH_COMPLETIONS)
# Installs what `tensor $1` prints as the file $2.
install_output = text=$$($(COMMAND) $1) && printf '%s\n' "$$text" | install -D -m 644 /dev/stdin "$(install_root)/$2"

.PHONY: install uninstall package package-targets abi-baseline packaging-inputs test-packaging

# After `make`, `sudo make install` only copies: root seldom has Rust, and should not own the build.
ALREADY_BUILT := $(and $(SUDO_USER),$(wildcard $(lastword $(INSTALLED_LIBS))))
MISSING_COMMANDS := $(and $(ALREADY_BUILT),$(filter-out $(wildcard $(COMMANDS)),$(COMMANDS)))

install: $(if $(ALREADY_BUILT),,$(INSTALLED)) ## install under PREFIX (default /usr/local), within DESTDIR
	@case '$(LIBDIR)' in /*) echo "LIBDIR is relative to PREFIX, such as lib64" >&2; exit 1; esac
	for header in $(HEADERS); do install -D -m 644 $$header "$(install_root)/$$header" || exit; done
	install -D -m 644 -t "$(install_root)/share/doc/libtensor" LICENSE-*
	install -D -m 644 -t "$(install_lib)" $(BUILT)/libtensor.a
	@$(call install_template,libtensor.pc,pkgconfig)
	@$(call install_template,libtensorConfig.cmake,cmake/libtensor)
	@$(call install_template,libtensorConfigVersion.cmake,cmake/libtensor)
	install -m 644 -t "$(install_lib)/cmake/libtensor" cmake/CompileModel.cmake
ifeq ($(ARCHIVE_ONLY)$(MISSING_COMMANDS),)
	install -D -t "$(install_root)/bin" $(BUILT)/tensor
	@$(call install_output,manual,$(MANUAL_PAGE))
	@$(call install_output,completions bash,$(BASH_COMPLETIONS))
	@$(call install_output,completions zsh,$(ZSH_COMPLETIONS))
	@$(call install_output,completions fish,$(FISH_COMPLETIONS))
endif
ifeq ($(ARCHIVE_ONLY),)
	install -m 644 $(BUILT)/libtensor.so "$(install_lib)/libtensor.so.$(VERSION)"
	ln -sf libtensor.so.$(VERSION) "$(install_lib)/$(SONAME)"
	ln -sf $(SONAME) "$(install_lib)/libtensor.so"
	@case "$$(id -u) $(install_root)" in "0 /usr" | "0 /usr/local") ldconfig; esac
endif

uninstall: ## remove what `make install` put there
	rm -f $(foreach header,$(HEADERS),"$(install_root)/$(header)") "$(install_lib)/pkgconfig/libtensor.pc"
	rm -f $(foreach file,$(COMMAND_FILES),"$(install_root)/$(file)")
	rm -f $(foreach suffix,a so so.$(VERSION),"$(install_lib)/libtensor.$(suffix)") "$(install_lib)/$(SONAME)"
	[ ! -d "$(install_root)/include/tensor" ] || rmdir --ignore-fail-on-non-empty "$(install_root)/include/tensor"
	rm -rf "$(install_lib)/cmake/libtensor" "$(install_root)/share/doc/libtensor"

package: $(INSTALLED) | packages-package ## a tarball and a .deb, in build/
	rm -rf $(STAGE)
	$(MAKE) -s $(INSTALLED:%=--old-file=%) install TARGET=$(TARGET) DESTDIR= PREFIX=$(STAGE)/$(PACKAGE) LIBDIR=lib
	$(CARGO) tree --quiet --edges normal,no-proc-macro --prefix none --target $(call target_of,$(MACHINE)) --format '{p}: {l}' \
	  $(if $(BARE_METAL),--no-default-features) $(if $(COMMANDS),-p libtensor-ffi -p libtensor-cli) | grep -v -e '^libtensor' -e '(\*)$$' -e '^$$' | sort -u \
	  > $(STAGE)/$(PACKAGE)/share/doc/libtensor/linked-crates.txt
	chmod -R u=rwX,go=rX $(STAGE)
	tar -czf $(BUILD)/$(PACKAGE).tar.gz --owner=0 --group=0 --sort=name -C $(STAGE) $(PACKAGE)
ifeq ($(ARCHIVE_ONLY)$(shell command -v dpkg-deb > /dev/null || echo none),)
	install -d -m 755 $(STAGE)/deb $(STAGE)/deb/DEBIAN
	mv $(STAGE)/$(PACKAGE) $(STAGE)/deb/usr
	@# Debian's zsh looks here for those of packages.
	mv $(STAGE)/deb/usr/$(dir $(ZSH_COMPLETIONS)) $(STAGE)/deb/usr/share/zsh/vendor-completions
	$(fill_in) -e 's|@DEBIAN_ARCH@|$(DEBIAN_ARCH)|' -e 's|@GLIBC@|$(GLIBC)|' packaging/control.in > $(STAGE)/deb/DEBIAN/control
	echo "activate-noawait ldconfig" > $(STAGE)/deb/DEBIAN/triggers
	dpkg-deb --root-owner-group -Zgzip --build $(STAGE)/deb $(BUILD)
endif
	rm -rf $(STAGE)

package-targets: ## list what `make package` takes as TARGET; a release has a tarball for each
	@echo $(sort $(shell awk '!/^#/ { print $$1 }' scripts/targets.txt) $(FIRMWARE_FOLDERS))

MORE_TESTS += test-packaging

# CMake's builds of the checkout reuse these.
packaging-inputs: package $(RESNET) $(ARM_BUILD)/libtensor.a $(BUILD)/$(M4)/libtensor.a $(BUILD)/$(M4)/defmt/libtensor.a \
    $(BUILD)/$(M4_SOFT)/cortex-m4/libtensor.a | python-test packages-packaging packages-abi packages-android

test-packaging: packaging-inputs
	$(PYTEST) tests/packaging

abi-baseline: packages-abi ## take the header's ABI as the one that later versions must keep
	python3 scripts/abi.py include/tensor.h > tests/packaging/abi-baseline.txt
