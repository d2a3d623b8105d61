# `make deps GOAL...` installs what those goals need and then makes them.
# `make deps FOR="GOAL..."` only installs.
#
# A name is a Debian package. In NAME:COMMAND, any COMMAND on the PATH satisfies the dependency.

# Debian 12 has neither GCC 16 nor Node.js 26, so those are prerequisites. See docs/building.md.
PACKAGES := libc6-dev binutils pkg-config binutils-dev libiberty-dev zlib1g-dev libjansson-dev \
	libncurses-dev libpfm4-dev check

PACKAGES_deb := dpkg-dev
PACKAGES_fuzz := clang-22 libclang-rt-22-dev
PACKAGES_fuzz-quick := $(PACKAGES_fuzz)
PACKAGES_test := $(PACKAGES_deb) gcc-12 g++-12 clang libclang-rt-dev lld clang-22 \
	libclang-rt-22-dev git gdb strace valgrind util-linux procps duktape-dev tmux golang-go:go \
	libdevel-nytprof-perl chromium:chromium openmpi-bin systemd
PACKAGES_test-sanitized := $(PACKAGES_test) llvm-22
PACKAGES_test-vm := clang clang-22 lld-22 qemu-system-arm gcc-aarch64-linux-gnu \
	g++-aarch64-linux-gnu libc6-dev-arm64-cross e2fsprogs
PACKAGES_format := clang-format-22
PACKAGES_lint := $(PACKAGES_format) clang-22 clang-tidy-22 shellcheck libc6-dev-arm64-cross \
	libstdc++-12-dev nlohmann-json3-dev duktape-dev
PACKAGES_bench := duktape-dev nlohmann-json3-dev uftrace linux-perf:perf googletest util-linux \
	postgresql nginx-light wrk

# These goals also need the packages in package.json.
NPM_GOALS := lint test test-sanitized
NPM_STAMP := node_modules/installed-package-lock.json
INSTALL_NPM_PACKAGES := cmp -s package-lock.json $(NPM_STAMP) || \
	{ npm ci --no-audit --no-fund && cp package-lock.json $(NPM_STAMP); }

OTHER_GOALS := $(filter-out deps,$(MAKECMDGOALS))
INSTALL_PACKAGES = sh mk/deps.sh "$(PACKAGES)" \
	"$(sort $(foreach goal,$(FOR) $(OTHER_GOALS),$(PACKAGES_$(goal))))" \
	$(if $(filter $(NPM_GOALS),$(FOR) $(OTHER_GOALS)),&& { $(INSTALL_NPM_PACKAGES); })
IS_DRY_RUN := $(findstring n,$(firstword -$(MAKEFLAGS)))

.PHONY: deps FORCE
ifeq ($(and $(filter deps,$(MAKECMDGOALS)),$(OTHER_GOALS),$(if $(IS_DRY_RUN),,yes)),)
deps: ## install the packages that the build, and the other goals, need
	@$(INSTALL_PACKAGES)
else
deps:
	@:

# Make remakes an included file before any goal, also with -j, and then reads all makefiles again.
# So the other goals see the compilers and libraries that were missing on the first reading.
ifndef MAKE_RESTARTS
include $(BUILD)/deps.stamp
$(BUILD)/deps.stamp: FORCE
	@$(INSTALL_PACKAGES)
	@mkdir -p $(@D) && touch $@
endif
endif
