# Each group of targets has a file under mk/. `make help` lists the targets.

VERSION := $(shell sed -n 's/.*KERNELPROF_VERSION "\(.*\)"/\1/p' include/kernelprof.h)
PREFIX ?= /usr/local
BUILD ?= build
CFLAGS ?= -O2 -g
OBJCOPY ?= $(shell $(CC) -print-prog-name=objcopy)
PKG_CONFIG ?= pkg-config

ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null)))
WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes \
	-Wformat=2 -Wundef -Wvla -Wwrite-strings
# CI passes WERROR=-Werror.
BASE_FLAGS = -std=gnu23 -D_GNU_SOURCE -I. $(WARNINGS) $(WERROR)
COMPILE = $(CC) $(BASE_FLAGS) -MMD -MP $(CPPFLAGS) $(CFLAGS)

# The build directory has the layout of an installed tree, so kgmonctl finds its runtime in either.
KGMONCTL := $(BUILD)/bin/kgmonctl
RUNTIME_SO := $(BUILD)/lib/libkernelprof.so
RUNTIME_A := $(BUILD)/lib/libkernelprof.a

.DELETE_ON_ERROR:
.PHONY: all clean help

all: runtime tool ## build the runtime and kgmonctl

include $(sort $(wildcard mk/*.mk))

clean: ## remove everything that was built
	rm -rf $(BUILD)

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1\t\2/p' Makefile mk/*.mk | sort | expand -t 16

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
