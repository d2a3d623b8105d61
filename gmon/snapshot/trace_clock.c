/*
 * The longer the span between two readings, the better the rate. The header's second reading may be
 * only microseconds after its first, or half written by a process that was killed, so a reading
 * taken now is preferred. That is invalid after a suspend, or from another time namespace; a short
 * measurement of the counter's rate detects those cases.
 */
#include "gmon/snapshot/trace_clock.h"

#include "lib/base/syscall.h"
#include "lib/elf/reader.h"

#define RATE_BITS 32
/* The measurement lasts this many times as long as one reading takes. */
#define PRECISION 200
#define MAX_ITERATIONS 1000
#define MIN_RELIABLE_SPAN_NS 1000000
#define READING_ATTEMPTS 4

struct clock_pair {
	uint64_t cycles;
	uint64_t ns;
	uint64_t uncertainty; /* the cycles that it took */
};

/* Keeps the attempt with the lowest uncertainty. */
static struct clock_pair read_clocks(void)
{
	struct clock_pair best = { .uncertainty = UINT64_MAX };

	for (int attempt = 0; attempt < READING_ATTEMPTS; attempt++) {
		const uint64_t before = kp_read_cycles();
		const uint64_t now = kp_read_clock_ns(CLOCK_MONOTONIC);
		const uint64_t elapsed = kp_read_cycles() - before;

		if (elapsed < best.uncertainty)
			best = (struct clock_pair){ before + elapsed / 2, now, elapsed };
	}
	return best;
}

static struct clock_pair load_clock_pair(const struct kp_clock_reading *stored)
{
	return (struct clock_pair){ .cycles = stored->cycles, .ns = stored->monotonic_ns };
}

/* Returns 0 unless both clocks went forward. */
static uint64_t compute_rate(struct clock_pair from, struct clock_pair to)
{
	if (to.cycles <= from.cycles || to.ns <= from.ns)
		return 0;
	return (uint64_t)(((unsigned __int128)(to.ns - from.ns) << RATE_BITS) /
			  (to.cycles - from.cycles));
}

static bool rates_agree(uint64_t a, uint64_t b)
{
	return KP_MAX(a, b) - KP_MIN(a, b) < a / 50;
}

static uint64_t measure_local_rate(struct clock_pair first, struct clock_pair last)
{
	const struct clock_pair start = read_clocks();
	struct clock_pair now = start;

	for (int iteration = 0; iteration < MAX_ITERATIONS &&
				now.cycles - start.cycles <= PRECISION * (start.uncertainty + 1);
	     iteration++)
		now = read_clocks();

	const uint64_t measured = compute_rate(start, now);

	if (rates_agree(measured, compute_rate(first, now)))
		return compute_rate(first, now);
	if (last.ns > first.ns + MIN_RELIABLE_SPAN_NS)
		return compute_rate(first, last);
	return measured;
}

struct kp_trace_clock kp_trace_calibrate_clock(const struct kp_segment *segment)
{
	const struct clock_pair first = load_clock_pair(&segment->first_reading);
	const struct clock_pair last = load_clock_pair(&segment->last_reading);
	const bool is_local = segment->machine == KP_NATIVE_MACHINE &&
			      segment->process.writer == KP_WRITER_RUNTIME &&
			      !segment->is_cycle_counter_disabled;

	return (struct kp_trace_clock){
		.cycles = first.cycles,
		.monotonic_ns = first.ns,
		.rate = is_local ? measure_local_rate(first, last) : compute_rate(first, last),
	};
}

uint64_t kp_trace_cycles_to_ns(const struct kp_trace_clock *clock, uint64_t cycles)
{
	const uint64_t elapsed = cycles > clock->cycles ? cycles - clock->cycles : 0;

	return clock->monotonic_ns +
	       (uint64_t)((unsigned __int128)elapsed * clock->rate >> RATE_BITS);
}
