# Each NAME.c under tests/unit/ and tests/integration/ becomes the program $(BUILD)/tests/NAME, and
# each tests/vm/NAME.c becomes $(BUILD)/tests/vm-NAME. See docs/testing.md.

SUITE_SOURCES := $(call sources_in,tests/unit tests/integration)
SUITES ?= $(sort $(basename $(notdir $(SUITE_SOURCES))))
SUITE_PROGRAMS = $(SUITES:%=$(BUILD)/tests/%)
TEST_SUPPORT := $(BUILD)/obj/libtestsupport.a
TEST_LIBS ?= $(shell $(PKG_CONFIG) --libs check jansson) -Wl,--as-needed $(TOOL_LIBS)

host_objects = $(patsubst %.c,$(BUILD)/obj/host/%.o,$(1))
suite_source = $(or $(filter %/$(1).c,$(SUITE_SOURCES)),$(wildcard $(1:vm-%=tests/vm/%.c)), \
	tests/$(1)/$(1).c)

.PHONY: test suites soak
.SECONDARY: $(call host_objects,$(SUITE_SOURCES) $(wildcard tests/vm/*.c tests/soak/*.c))
.SECONDEXPANSION:

$(TEST_SUPPORT): $(call host_objects,$(wildcard tests/support/*.c))
	rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/tests/%: $$(call host_objects,$$(call suite_source,$$*)) $(TEST_SUPPORT) $$(TOOL_A) $(COMMON_A)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(TEST_LIBS) -pthread -o $@

suites: $(SUITE_PROGRAMS)

# A suite that does not build fails, and the others still run.
test: all ## run the Check suites, or those in SUITES
	@$(MAKE) --no-print-directory -k suites || for suite in $(SUITE_PROGRAMS); do \
		$(MAKE) -sq $$suite || rm -f $$suite; done
	@tests/support/run-suites.sh $(SUITE_PROGRAMS)

# One suite, or with ONLY='pattern ...' some of its tests.
suite-%: all $(BUILD)/tests/%
	@set -f; $(BUILD)/tests/$* $(ONLY)

SOAK_SECONDS ?= 300

soak: all $(BUILD)/tests/soak ## run the soak test for SOAK_SECONDS (300)
	SOAK_SECONDS=$(SOAK_SECONDS) $(BUILD)/tests/soak

.PRECIOUS: $(BUILD)/tests/%
