# What kgmonctl, the tests and the fuzzers share with the runtime, built as ordinary hosted code.

sources_in = $(sort $(shell find $(1) -name '*.[cS]'))

COMMON_SOURCES := $(call sources_in,lib gmon kernelprof/core) \
	kernelprof/seccomp/probe.c kernelprof/seccomp/interpreter.c
COMMON_A := $(BUILD)/obj/libcommon.a

$(BUILD)/obj/host/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) $(HOST_FLAGS) -c $< -o $@

$(COMMON_A): $(COMMON_SOURCES:%.c=$(BUILD)/obj/host/%.o)
	rm -f $@
	$(AR) rcs $@ $^
