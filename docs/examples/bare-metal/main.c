/*
 * The workload, compiled with -pg. It runs one round at boot and one for each key; q quits.
 *
 * A round calls handle_packet 1,000 times, checksum 1,000 times, route 3,000 times and log_drop
 * 100 times. Nearly all of its time is in checksum.
 */
#include "board.h"

#define PACKETS 1000
#define HOPS 3
#define DROP_INTERVAL 10
#define CHECKSUM_STEPS 100000

/* Prevents inlining, so that the call counts match the source. */
#define NOINLINE __attribute__((noinline))

static volatile uint32_t last_route, dropped;

NOINLINE static uint32_t checksum(uint32_t sum)
{
	for (uint32_t step = 0; step < CHECKSUM_STEPS; step++)
		sum = (sum ^ step) * 16777619U;
	return sum;
}

NOINLINE static void route(uint32_t address)
{
	last_route = address;
}

NOINLINE static void log_drop(void)
{
	dropped++;
}

NOINLINE static void handle_packet(uint32_t number)
{
	const uint32_t sum = checksum(number);

	if (number % DROP_INTERVAL == 0)
		log_drop();
	for (uint32_t hop = 0; hop < HOPS; hop++)
		route(sum + hop);
	last_route = 0;
}

void kernel_main(void)
{
	do {
		for (uint32_t number = 0; number < PACKETS; number++)
			handle_packet(number);
		board_print("round done; press Enter for another, or q to quit\n");
	} while (board_read_key() != 'q');
}
