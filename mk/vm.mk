# Tests that need a virtual machine: arm64 guests under emulation. See docs/virtual-machines.md.

VM := $(abspath $(BUILD))/vm
VM_BUILD := $(VM)/build
# Debian's cross gcc lacks C23, so it builds only the profiled programs, and supplies libgcc.
VM_LIBGCC_DIRECTORY = $(dir $(shell aarch64-linux-gnu-gcc -print-libgcc-file-name))
VM_CC = clang-22 --target=aarch64-linux-gnu --sysroot=$(VM)/root \
	--gcc-install-dir=$(VM_LIBGCC_DIRECTORY)
VM_PROGRAM_CC := aarch64-linux-gnu-gcc --sysroot=$(VM)/root
VM_JOBS ?= $(shell nproc)
VM_IN_PARALLEL = $(if $(findstring -j,$(MAKEFLAGS)),,-j$(VM_JOBS)) --no-print-directory

# Each suite runs in a separate guest. The slowest are listed first.
VM_SUITES ?= vm-services trace processes loading threads vm-aarch64 termination api signals park \
	resource_limits windows unwind privileges
# Emulation is slow, so a scenario runs in one of its builds, and with fewer samples.
VM_ECONOMY ?= KP_TEST_ONE_VARIANT=1 KP_TEST_RATE=250
VM_GUEST ?= armv8
vm-guest-vm-services: VM_GUEST = systemd
vm-guest-vm-aarch64 vm-guest-signals vm-guest-park vm-guest-unwind: VM_GUEST = armv9
vm-guest-vm-services vm-guest-vm-aarch64 vm-guest-unwind: VM_ECONOMY =

VM_PKG_CONFIG := env PKG_CONFIG_SYSROOT_DIR=$(VM)/root \
	PKG_CONFIG_LIBDIR=$(VM)/root/usr/lib/aarch64-linux-gnu/pkgconfig $(PKG_CONFIG)

# With these variables, a host suite only builds the programs that it needs in the guest.
VM_COLLECT := KP_TEST_COLLECT=1 KP_TEST_BUILD=$(VM_BUILD) \
	KP_TEST_CC=aarch64-linux-gnu-gcc KP_TEST_CXX=aarch64-linux-gnu-g++ \
	KP_TEST_CLANG='clang --target=aarch64-linux-gnu' \
	KP_TEST_CLANGXX='clang++ --target=aarch64-linux-gnu'

.PHONY: test-vm vm-build vm-bare-metal

test-vm: ## run the tests that need a virtual machine
	@$(MAKE) $(VM_IN_PARALLEL) -s -k $(VM_SUITES:%=vm-guest-%) vm-bare-metal

$(VM)/vmlinuz: tests/vm/fetch.sh
	tests/vm/fetch.sh $(VM)

vm-build: $(VM)/vmlinuz
	@$(MAKE) -s BUILD=$(VM_BUILD) CC='$(VM_CC)' AR=aarch64-linux-gnu-ar \
		OBJCOPY=aarch64-linux-gnu-objcopy PKG_CONFIG='$(VM_PKG_CONFIG)' \
		all $(VM_SUITES:%=$(VM_BUILD)/tests/%)
	@$(VM_PROGRAM_CC) -D_GNU_SOURCE $(WARNINGS) $(WERROR) -O2 -pg tests/vm/programs/service.c \
		-o $(VM_BUILD)/tests/service

# A program that the cross compilers cannot build makes its test a skip in the guest.
vm-guest-%: all vm-build $(BUILD)/tests/%
	@$(VM_ECONOMY) $(VM_COLLECT) $(BUILD)/tests/$* >$(VM)/$*.programs.log 2>&1 || true
	@$(VM_ECONOMY) tests/vm/run.sh $(VM) $(VM_GUEST) $*

vm-bare-metal: tool $(BUILD)/tests/vm-bare-metal
	@$(BUILD)/tests/vm-bare-metal
