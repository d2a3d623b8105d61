# Rejects a compiler that is too old, in one line instead of a syntax error in every file.

MIN_GCC_VERSION := 16
MIN_CLANG_VERSION := 22

GOALS_WITHOUT_COMPILER := deps clean help uninstall format lint-format lint-shell lint-js
NEEDS_COMPILER := $(filter-out $(GOALS_WITHOUT_COMPILER),$(or $(MAKECMDGOALS),all))
# `make deps GOAL` may install the compiler, and then reads the makefiles again.
IS_BEFORE_DEPS := $(if $(MAKE_RESTARTS),,$(filter deps,$(MAKECMDGOALS)))

# clang also defines __GNUC__, as 4. An undefined macro is 0 in a condition.
COMPILER_PROBE := \043if __GNUC__ >= $(MIN_GCC_VERSION) || __clang_major__ >= $(MIN_CLANG_VERSION)\nsupported\n\043endif\n

ifneq ($(if $(IS_BEFORE_DEPS),,$(NEEDS_COMPILER)),)
ifeq ($(filter supported,$(shell printf '$(COMPILER_PROBE)' | $(CC) -E -P -x c - 2>/dev/null)),)
$(error kernelprof needs GCC $(MIN_GCC_VERSION) or clang $(MIN_CLANG_VERSION) or later, but CC=$(CC) is \
	$(or $(shell $(CC) -dumpversion 2>/dev/null | sed 's/^/version /'),not installed))
endif
endif
