# kgmonctl, linked against the system's shared libraries.

TOOL_SOURCES := $(sort $(shell find ctl -name '*.c'))
TOOL_OBJECTS := $(TOOL_SOURCES:%.c=$(BUILD)/obj/host/%.o)
TOOL_ENTRY_OBJECTS := $(filter $(addprefix $(BUILD)/obj/host/ctl/, \
	main.o base/heap_allocator.o commands/%),$(TOOL_OBJECTS))
# A compiler outside /usr searches its own libraries first, and may bring a libiberty or libbfd that
# does not match the system's headers. "=" stands for the sysroot.
TOOL_LIBS := -L=/usr/lib/$(ARCH)-linux-gnu -lbfd -liberty -lz -lpfm -lncursesw -ltinfo -lm

# Every object but the entry objects. Tests link $(TOOL_A) $(COMMON_A) $(TOOL_LIBS).
TOOL_A := $(BUILD)/obj/libtool.a
KGMON := $(BUILD)/bin/kgmon

.PHONY: tool
tool: $(KGMONCTL) $(KGMON)

$(TOOL_A): $(filter-out $(TOOL_ENTRY_OBJECTS),$(TOOL_OBJECTS))
	rm -f $@
	$(AR) rcs $@ $^

$(KGMONCTL): $(TOOL_ENTRY_OBJECTS) $(TOOL_A) $(COMMON_A)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(TOOL_LIBS)

$(KGMON): | $(KGMONCTL)
	ln -sf kgmonctl $@
