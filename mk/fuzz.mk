# libFuzzer runs each reader under ASan and UBSan. See docs/formats.md.

ALL_FUZZERS := segment kprof gmon elf unwind seccomp
FUZZERS := $(ALL_FUZZERS)
FUZZ_SECONDS ?= 600
FUZZ_QUICK_SECONDS ?= 3
FUZZ_CC ?= clang-22
FUZZ := $(BUILD)/fuzz
FUZZ_FLAGS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_SOURCES := $(filter-out lib/base/allocator.c,$(COMMON_SOURCES)) ctl/base/heap_allocator.c \
	tests/fuzz/fuzz.c tests/support/synthetic_segment.c
FUZZ_A := $(BUILD)/obj/libfuzzed.a

.PHONY: fuzz fuzz-quick fuzzers
.SECONDARY: $(FUZZERS:%=$(BUILD)/obj/fuzz/tests/fuzz/%.o)

$(BUILD)/obj/fuzz/%.o: %.c
	@mkdir -p $(@D)
	$(FUZZ_CC) $(BASE_FLAGS) -MMD -MP $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -c $< -o $@

$(FUZZ_A): $(FUZZ_SOURCES:%.c=$(BUILD)/obj/fuzz/%.o)
	rm -f $@
	$(AR) rcs $@ $^

$(FUZZERS:%=$(FUZZ)/fuzz-%): $(FUZZ)/fuzz-%: $(BUILD)/obj/fuzz/tests/fuzz/%.o $(FUZZ_A)
	@mkdir -p $(@D)
	$(FUZZ_CC) $(FUZZ_FLAGS) -fsanitize=fuzzer $^ -o $@

$(FUZZ)/seeds: $(BUILD)/obj/host/tests/fuzz/seeds.o \
		$(BUILD)/obj/host/tests/support/synthetic_segment.o $(COMMON_A)
	@mkdir -p $(ALL_FUZZERS:%=$(FUZZ)/corpus/%)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@
	cd $(FUZZ)/corpus && ../seeds
	cp tests/fixtures/*.kprof $(FUZZ)/corpus/kprof
	$(CC) -pg -Wl,-z,noseparate-code,-z,norelro tests/programs/gmon/layout.c \
		-o $(FUZZ)/corpus/elf/seed
	$(OBJCOPY) -O binary -j .eh_frame_hdr -j .eh_frame $(FUZZ)/corpus/elf/seed \
		$(FUZZ)/corpus/unwind/seed-small
	$(OBJCOPY) -O binary -j .eh_frame_hdr -j .eh_frame $@ $(FUZZ)/corpus/unwind/seed-large

fuzzers: $(FUZZERS:%=$(FUZZ)/fuzz-%) $(FUZZ)/seeds

fuzz: fuzzers ## fuzz each reader in FUZZERS for FUZZ_SECONDS
	@for fuzzer in $(FUZZERS); do \
		echo "fuzzing $$fuzzer for $(FUZZ_SECONDS) s"; \
		$(FUZZ)/fuzz-$$fuzzer -max_total_time=$(FUZZ_SECONDS) -max_len=32768 -timeout=10 $(FUZZ_OPTIONS) \
			-malloc_limit_mb=256 -artifact_prefix=$(FUZZ)/$$fuzzer- \
			$(FUZZ)/corpus/$$fuzzer >$(FUZZ)/$$fuzzer.log 2>&1 || \
			{ tail -n 60 $(FUZZ)/$$fuzzer.log; exit 1; }; \
		tail -n 1 $(FUZZ)/$$fuzzer.log; \
	done

fuzz-quick: ## run every fuzzer for a few seconds from a fixed seed
	@$(MAKE) --no-print-directory fuzz FUZZ_SECONDS=$(FUZZ_QUICK_SECONDS) FUZZ_OPTIONS=-seed=1
