/*
 * Waits for batches of pipe reads with io_uring, and prints how many waits ended early. The program
 * has no signal handler or timer, so none does when it is not profiled.
 */
#include <linux/io_uring.h>
#include <stdatomic.h>

#include "tests/programs/work.h"

#define BATCH_SIZE 8
#define BATCH_COUNT 3000

static struct {
	int fd;
	struct io_uring_sqe *entries;
	atomic_uint *submission_tail, *completion_head, *completion_tail;
} ring;

static int request_pipe[2], data_pipe[2];
static long eintr_count, early_return_count;

static char *map_ring(size_t size, off_t offset)
{
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ring.fd, offset);

	REQUIRE(memory != MAP_FAILED);
	return memory;
}

static void create_ring(void)
{
	struct io_uring_params parameters = { 0 };

	ring.fd = (int)syscall(SYS_io_uring_setup, BATCH_SIZE, &parameters);
	REQUIRE(ring.fd >= 0 && parameters.sq_entries == BATCH_SIZE);

	char *submissions = map_ring(parameters.sq_off.array + BATCH_SIZE * sizeof(unsigned),
				     IORING_OFF_SQ_RING);
	char *completions = map_ring(parameters.cq_off.cqes, IORING_OFF_CQ_RING);

	ring.entries = (void *)map_ring(BATCH_SIZE * sizeof *ring.entries, IORING_OFF_SQES);
	ring.submission_tail = (void *)(submissions + parameters.sq_off.tail);
	ring.completion_head = (void *)(completions + parameters.cq_off.head);
	ring.completion_tail = (void *)(completions + parameters.cq_off.tail);
	for (unsigned i = 0; i < BATCH_SIZE; i++)
		((unsigned *)(submissions + parameters.sq_off.array))[i] = i;
}

/* Writes a batch one byte at a time, so that the waiter runs in the kernel between the bytes. */
static void *write_batches(void *unused)
{
	for (char byte; read(request_pipe[0], &byte, 1) == 1;)
		for (int i = 0; i < BATCH_SIZE; i++) {
			usleep(1);
			REQUIRE(write(data_pipe[1], &byte, 1) == 1);
		}
	return unused;
}

static void queue_reads(void)
{
	static char byte;

	for (int i = 0; i < BATCH_SIZE; i++)
		ring.entries[i] = (struct io_uring_sqe){ .opcode = IORING_OP_READ,
							 .fd = data_pipe[0],
							 .off = UINT64_MAX,
							 .addr = (uintptr_t)&byte,
							 .len = 1 };
	*ring.submission_tail += BATCH_SIZE;
	REQUIRE(write(request_pipe[1], "r", 1) == 1);
}

/* An interrupted wait returns success if it has submitted entries or has some completions. */
static void wait_for_batch(unsigned submit_count)
{
	for (;; submit_count = 0) {
		const long result = syscall(SYS_io_uring_enter, ring.fd, submit_count, BATCH_SIZE,
					    IORING_ENTER_GETEVENTS, NULL, 0);

		REQUIRE(result == submit_count || (result < 0 && errno == EINTR));
		if (result < 0)
			eintr_count++;
		else if (*ring.completion_tail - *ring.completion_head < BATCH_SIZE)
			early_return_count++;
		else
			break;
	}
	*ring.completion_head += BATCH_SIZE;
}

int main(void)
{
	create_ring();
	REQUIRE(pipe(request_pipe) == 0 && pipe(data_pipe) == 0);

	const pthread_t writer = start_thread(write_batches, NULL);

	for (int batch = 0; batch < BATCH_COUNT; batch++) {
		const bool submits_separately = batch % 2;

		queue_reads();
		if (submits_separately)
			REQUIRE(syscall(SYS_io_uring_enter, ring.fd, BATCH_SIZE, 0, 0, NULL, 0) ==
				BATCH_SIZE);
		wait_for_batch(submits_separately ? 0 : BATCH_SIZE);
	}
	close(request_pipe[1]);
	join_thread(writer);
	print_line("eintr_count=%ld early_return_count=%ld\n", eintr_count, early_return_count);
	return 0;
}
