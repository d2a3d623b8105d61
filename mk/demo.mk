.PHONY: demo
demo: all $(BUILD)/demo/primes ## profile an example while it runs, and print gprof's report
	@PATH="$$(cd $(BUILD)/bin && pwd):$$PATH" sh docs/examples/demo.sh $(BUILD)/demo

$(BUILD)/demo/primes: docs/examples/primes.c
	@mkdir -p $(@D)
	$(CC) -O2 -g -pg -fno-inline -o $@ $<
