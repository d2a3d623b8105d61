# kgmonctl's suites, against a kgmonctl built under ASan and UBSan. See docs/testing.md.
# The suites, the runtime and the cache of profiled programs are those of the ordinary build.

SANITIZE_CC ?= clang-22
SANITIZE_FLAGS := -O1 -gline-tables-only -fno-omit-frame-pointer -fsanitize=address,undefined \
	-fno-sanitize-recover=all
SANITIZED_SUITES ?= attach autostart command_line commands delegation diff dump exports kernel merge report \
	run symbols targets top trace wall windows
# It is as deep in the build directory as bin/kgmonctl, so it finds the same runtime.
SANITIZED_KGMONCTL := $(BUILD)/sanitized/kgmonctl
SANITIZED_OBJECTS = $(patsubst %.c,$(BUILD)/obj/sanitized/%.o, \
	$(TOOL_SOURCES) $(filter-out lib/base/allocator.c,$(COMMON_SOURCES)))

.PHONY: test-sanitized
.SECONDEXPANSION:

$(BUILD)/obj/sanitized/%.o: %.c
	@mkdir -p $(@D)
	$(SANITIZE_CC) $(BASE_FLAGS) -MMD -MP $(CPPFLAGS) $(SANITIZE_FLAGS) -c $< -o $@

$(SANITIZED_KGMONCTL): $$(SANITIZED_OBJECTS)
	@mkdir -p $(@D)
	$(SANITIZE_CC) $(SANITIZE_FLAGS) -o $@ $^ $(TOOL_LIBS)
	ln -sf kgmonctl $(@D)/kgmon

test-sanitized: all $(SANITIZED_KGMONCTL) ## run kgmonctl's suites under ASan and UBSan
	@KP_TEST_SANITIZED=1 $(MAKE) --no-print-directory test SUITES='$(SANITIZED_SUITES)'
