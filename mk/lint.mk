# Each check of each file is a target of its own, so they run in parallel and are not repeated.

CLANG_FORMAT ?= clang-format-22
CLANG_TIDY ?= clang-tidy-22
JOBS ?= $(shell nproc)

LINTED_DIRECTORIES := $(wildcard include lib kernelprof gmon ctl tests docs)
linted = $(sort $(shell find $(LINTED_DIRECTORIES) -name '$(1)'))
TIDY_STAMPS := $(patsubst %,$(BUILD)/lint/%.tidy,$(call linted,*.c) $(call linted,*.cc))
IN_PARALLEL = $(if $(findstring -j,$(MAKEFLAGS)),,-j$(JOBS)) --no-print-directory

# The analyzer explores at most this many states per function. Most of its time goes to the few
# functions that reach the limit, which is 225,000 by default.
ANALYZER_MAX_NODES ?= 20000
ANALYZER_FLAGS = -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_MAX_NODES)

TIDY_FLAGS = -std=gnu23 -D_GNU_SOURCE -I. -Iinclude
$(BUILD)/lint/%.cc.tidy: TIDY_FLAGS = -std=gnu++17 -I. -Iinclude
arch_stamps = $(patsubst %,$(BUILD)/lint/%.tidy,$(wildcard kernelprof/*/$(1)/*.c))
$(call arch_stamps,aarch64): TIDY_FLAGS += --target=aarch64-linux-gnu
$(call arch_stamps,x86_64): TIDY_FLAGS += --target=x86_64-linux-gnu
$(BUILD)/lint/docs/examples/bare-metal/%: TIDY_FLAGS += --target=aarch64-linux-gnu -ffreestanding
$(BUILD)/lint/tests/bench/programs/clock_only.c.tidy: TIDY_FLAGS += -mgeneral-regs-only

LINT_CHECKS := $(addprefix lint-,format layers shell js gcc clang signal-safety tidy)
.PHONY: lint $(LINT_CHECKS) format

lint: ## check format, layers and signal safety; run clang-tidy, shellcheck, tsc and -Werror
	@$(MAKE) $(IN_PARALLEL) --keep-going $(LINT_CHECKS)

lint-format:
	@$(CLANG_FORMAT) --dry-run -Werror $(call linted,*.[ch]) $(call linted,*.cc)

lint-layers:
	@mk/check-layers.sh

lint-signal-safety:
	@$(MAKE) --silent BUILD=$(BUILD)/lint/sections CFLAGS='-O2 -ffunction-sections' \
		$(BUILD)/lint/sections/obj/runtime/recording.o

lint-shell:
	@shellcheck .ci/run mk/*.sh packaging/*.sh $(call linted,*.sh) $(call linted,*.bash)

lint-js:
	@$(INSTALL_NPM_PACKAGES)
	@node_modules/.bin/tsc -p tests/integration/page/jsconfig.json

lint-gcc: LINT_CC = gcc
lint-clang: LINT_CC = clang-22
lint-gcc lint-clang: lint-%:
	@$(MAKE) --silent BUILD=$(BUILD)/lint/$* CC=$(LINT_CC) WERROR=-Werror all

lint-tidy: $(TIDY_STAMPS)

$(BUILD)/lint/%.tidy: % .clang-tidy tests/.clang-tidy $(call linted,*.h)
	@mkdir -p $(@D)
	@$(CLANG_TIDY) --quiet $< -- $(TIDY_FLAGS) $(ANALYZER_FLAGS) >$@ 2>&1 || { cat $@; false; }

format: ## format all C code
	@$(CLANG_FORMAT) -i $(call linted,*.[ch]) $(call linted,*.cc)
