# make bench [ONLY="section ..."] [ROUNDS=n] [SCALE=fraction]. See docs/performance.md.
# The programs take neither CFLAGS nor LDFLAGS, so that results are comparable.

BENCH := $(BUILD)/bench
BENCH_SOURCES := tests/bench/programs
BENCH_CC = $(CC) -std=gnu23 -D_GNU_SOURCE -I. -g -fPIE -pie -pthread
DUKTAPE := /usr/share/duktape

bench_pairs = $(foreach program,$(1),$(program) $(program)-pg)
BENCH_SIZED := sized-tiny sized-usual sized-large
BENCH_DEPS_counting := workload.js $(call bench_pairs,duk-O2 duk-O0 json-O2 json-O0)
BENCH_DEPS_threads := calls calls-pg
BENCH_DEPS_sampling := workload.js duk-O2 json-O2
BENCH_DEPS_reports := workload.js duk-O2-pg sized-tiny sized-large
BENCH_DEPS_tracing := no-throws.js clock-only.so $(call bench_pairs,calls duk-O2 json-O2)
BENCH_DEPS_processes := events events-pg
BENCH_DEPS_startup := events
BENCH_DEPS_long-run := spinner
BENCH_DEPS_long-duktape := workload.js duk-O2
BENCH_DEPS_service := spinner
BENCH_DEPS_control := blocking.js duk-O2-pg
BENCH_DEPS_commands := $(BENCH_SIZED)
BENCH_DEPS_api := $(BENCH_SIZED)
BENCH_DEPS = $(foreach list,$(or $(ONLY:%=BENCH_DEPS_%),$(filter BENCH_DEPS_%,$(.VARIABLES))),$($(list)))

.PHONY: bench bench-programs
bench: ## run the benchmarks against peer tools; ONLY=section selects one
	@$(MAKE) $(IN_PARALLEL) --silent all bench-programs >&2
	@$(MAKE) --silent install DESTDIR= PREFIX="$(abspath $(BENCH))/installed" >/dev/null
	@$(BENCH)/bench $(BUILD) $(ONLY)

bench-programs: $(addprefix $(BENCH)/,bench $(BENCH_DEPS))

$(BENCH):
	mkdir -p $@

$(BENCH)/bench: $(patsubst %.c,$(BUILD)/obj/host/%.o,$(wildcard tests/bench/*.c)) | $(BENCH)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(shell $(PKG_CONFIG) --libs jansson) -lm

$(BENCH)/workload.js: tests/programs/workload.js | $(BENCH)
	cp $< $@

# uftrace loses track of the call stack at a longjmp, and then stops recording.
$(BENCH)/no-throws.js: tests/programs/workload.js | $(BENCH)
	sed 's/ + failures([0-9]*)//' $< >$@

# This script blocks once its output pipe is full.
$(BENCH)/blocking.js: tests/programs/workload.js | $(BENCH)
	{ cat $<; echo 'for (;;) print(new Array(1000).join(checksum));'; } >$@

$(BENCH)/switch.o: $(BENCH_SOURCES)/switch.c | $(BENCH)
	$(BENCH_CC) -O2 -pg -c -o $@ $<

# A name's suffixes are its flags, as in duk-O2-pg.
bench_flags = $(addprefix -,$(filter O0 O2 pg,$(subst -, ,$(@F)))) \
	$(if $(filter %-pg,$@),$(BENCH)/switch.o)

$(addprefix $(BENCH)/,$(call bench_pairs,duk-O2 duk-O0)): tests/programs/duk.c | $(BENCH)/switch.o
	$(BENCH_CC) $(bench_flags) -I$(DUKTAPE) -o $@ $< $(DUKTAPE)/duktape.c -lm

$(addprefix $(BENCH)/,$(call bench_pairs,json-O2 json-O0)): $(BENCH_SOURCES)/json.cc | $(BENCH)/switch.o
	$(CXX) -g -fPIE -pie $(bench_flags) -o $@ $<

$(BENCH)/clock-only.so: $(BENCH_SOURCES)/clock_only.c | $(BENCH)
	$(CC) -std=gnu23 -I. -O2 -mgeneral-regs-only -fPIC -shared -o $@ $<

$(BENCH)/calls $(BENCH)/calls-pg: $(BENCH_SOURCES)/calls.c $(BENCH)/switch.o
	$(BENCH_CC) -O2 $(bench_flags) -o $@ $<

$(BENCH)/events $(BENCH)/events-pg: $(BENCH_SOURCES)/events.c $(BENCH)/switch.o
	$(BENCH_CC) -O2 $(bench_flags) -o $@ $<

$(BENCH)/spinner: $(BENCH_SOURCES)/spinner.c | $(BENCH)
	$(BENCH_CC) -O2 -o $@ $<

$(BENCH)/functions-%.o: $(BENCH_SOURCES)/functions.c | $(BENCH)
	$(BENCH_CC) -O0 -pg $(if $(filter-out ten,$*),-DPART=$*) -c -o $@ $<

$(BENCH)/sized-tiny: $(BENCH)/functions-ten.o
$(BENCH)/sized-usual: $(BENCH)/functions-0.o
$(BENCH)/sized-large: $(foreach part,0 1 2 3 4 5 6 7 8 9,$(BENCH)/functions-$(part).o)
$(addprefix $(BENCH)/,$(BENCH_SIZED)): $(BENCH_SOURCES)/sized.c
	$(BENCH_CC) -O2 -pg -o $@ $^
