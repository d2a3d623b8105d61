# libkernelprof. NAME.shared.c goes only into the .so, and NAME.archive.c only into the .a.

RUNTIME_OBJ := $(BUILD)/obj/runtime
runtime_objects = $(patsubst %,$(RUNTIME_OBJ)/%.o,$(basename $(1)))
RUNTIME_ALL := $(sort $(wildcard kernelprof/*/*.[cS] kernelprof/*/$(ARCH)/*.[cS]))
RUNTIME_OBJECTS := $(call runtime_objects,$(filter-out %.shared.c %.archive.c,$(RUNTIME_ALL)))
# An archive, so that the runtime links only the objects of lib/ and gmon/ that it calls.
RUNTIME_LIBRARY := $(RUNTIME_OBJ)/library.a

# These follow the user's CFLAGS. The runtime runs before TLS is ready and inside other functions'
# prologues, so it can have no stack protector, instrumentation or fortified libc calls.
RUNTIME_FLAGS = -DKP_IN_RUNTIME=1 -fPIC -fvisibility=hidden -fno-plt -fno-semantic-interposition \
	-ftls-model=initial-exec -fno-lto -fno-stack-protector -fno-sanitize=all -U_FORTIFY_SOURCE \
	-fasynchronous-unwind-tables -fdata-sections $(RUNTIME_FLAGS_$(ARCH))
RUNTIME_FLAGS_x86_64 := -fcf-protection=none
RUNTIME_FLAGS_aarch64 := -mno-outline-atomics
RUNTIME_COMPILE = $(filter-out -pg -p,$(COMPILE)) $(RUNTIME_FLAGS)

# The program's vector registers are live while a call is counted.
$(RUNTIME_OBJ)/kernelprof/%.o $(RUNTIME_OBJ)/lib/%.o: RUNTIME_FLAGS += -mgeneral-regs-only
$(RUNTIME_OBJ)/kernelprof/support/string_functions.o: RUNTIME_FLAGS += -ffreestanding

.PHONY: runtime
runtime: $(RUNTIME_SO) $(RUNTIME_A)

$(RUNTIME_OBJ)/%.o: %.c
	@mkdir -p $(@D)
	$(RUNTIME_COMPILE) -c $< -o $@

$(RUNTIME_OBJ)/%.o: %.S
	@mkdir -p $(@D)
	$(RUNTIME_COMPILE) -c $< -o $@

$(RUNTIME_LIBRARY): $(call runtime_objects,$(call sources_in,lib gmon))
	rm -f $@
	$(AR) rcs $@ $^

# In one object, everything but the API can be made local, and the archive has one member.
$(RUNTIME_OBJ)/shared.o: $(call runtime_objects,$(filter %.shared.c,$(RUNTIME_ALL)))
$(RUNTIME_OBJ)/archive.o: $(call runtime_objects,$(filter %.archive.c,$(RUNTIME_ALL)))
$(RUNTIME_OBJ)/shared.o $(RUNTIME_OBJ)/archive.o: $(RUNTIME_OBJECTS) $(RUNTIME_LIBRARY) \
		kernelprof/runtime/runtime.ld
	$(CC) -r -nostdlib -T kernelprof/runtime/runtime.ld $(filter %.o,$^) $(RUNTIME_LIBRARY) -o $@
	$(OBJCOPY) --localize-hidden $@

# The code that can run in a signal handler, for lint-signal-safety.
$(RUNTIME_OBJ)/recording.o: mk/check-signal-safety.sh $(RUNTIME_OBJECTS) \
		$(call runtime_objects,$(filter %.shared.c,$(RUNTIME_ALL))) $(RUNTIME_LIBRARY)
	CC='$(CC)' OBJCOPY='$(OBJCOPY)' $< $@ $(filter %.o %.a,$^)

# It is initialised first, so a start file's _init would call the program's __gmon_start__ too soon.
$(RUNTIME_SO): $(RUNTIME_OBJ)/shared.o kernelprof/runtime/runtime.map
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -shared -nostartfiles -Wl,-soname,$(@F),-Bsymbolic-functions \
		-Wl,--version-script=kernelprof/runtime/runtime.map \
		-Wl,-z,initfirst,-z,nodelete,-z,now,-z,defs $< -o $@
	@# Debuggers need these global in the symbol table; they stay out of the dynamic one.
	$(OBJCOPY) --wildcard --globalize-symbol='__jit_debug_*' $@

$(RUNTIME_A): $(RUNTIME_OBJ)/archive.o
	@mkdir -p $(@D)
	rm -f $@
	$(AR) rcs $@ $<
