/*
 * usage: timed_workloads WORKLOAD SAMPLING_PERIOD_US
 *
 * Server-like workloads that measure each function with the calling thread's CPU clock. Prints one
 * line for each function: NAME user|kernel|off CALL_COUNT CPU_SECONDS.
 */
#include <semaphore.h>
#include <sys/signalfd.h>

#include "tests/programs/work.h"

void moncontrol(int enable);

struct timed_function {
	const char *name;
	const char *kind;
	void (*run)(long iteration_count);
	long call_count;
	double cpu_ms;
};

/* The loop makes no call, so all of its time is self time in user mode. */
#define DEFINE_LOOP(name)                                                            \
	OUT_OF_LINE static void name(long iteration_count)                           \
	{                                                                            \
		for (unsigned long state = 1; iteration_count-- > 0; state *= state) \
			__asm__ volatile("" : "+r"(state));                          \
	}
DEFINE_LOOP(calibration_loop)
DEFINE_LOOP(parse_request)
DEFINE_LOOP(execute_query)
DEFINE_LOOP(render_page)
DEFINE_LOOP(compress_response)
DEFINE_LOOP(poll_while_off)

static int zero_fd;
static char input_buffer[1 << 18];

OUT_OF_LINE static void read_input(long read_count)
{
	while (read_count-- > 0)
		REQUIRE(read(zero_fd, input_buffer, sizeof input_buffer) > 0);
}

enum function_index {
	PARSE,
	EXECUTE,
	RENDER,
	COMPRESS,
	POLL,
	READ,
	FUNCTION_COUNT
};

static const struct timed_function initial_functions[FUNCTION_COUNT] = {
	[PARSE] = { "parse_request", "user", parse_request, 0, 0 },
	[EXECUTE] = { "execute_query", "user", execute_query, 0, 0 },
	[RENDER] = { "render_page", "user", render_page, 0, 0 },
	[COMPRESS] = { "compress_response", "user", compress_response, 0, 0 },
	[POLL] = { "poll_while_off", "off", poll_while_off, 0, 0 },
	[READ] = { "read_input", "kernel", read_input, 0, 0 },
};

/* Shared with child processes. No two threads update the same element concurrently. */
static struct timed_function *functions;
static double iterations_per_ms;
static long sampling_period_us;

UNINSTRUMENTED void call_timed(enum function_index index, long iteration_count)
{
	struct timed_function *function = &functions[index];
	const double start_ms = get_thread_cpu_ms();

	function->run(iteration_count);
	function->cpu_ms += get_thread_cpu_ms() - start_ms;
	function->call_count++;
}

UNINSTRUMENTED void call_for_ms(enum function_index index, double duration_ms)
{
	call_timed(index, (long)(duration_ms * iterations_per_ms));
}

UNINSTRUMENTED void calibrate_loop(void)
{
	const long iteration_count = 10000000;
	const double start_ms = get_thread_cpu_ms();

	calibration_loop(iteration_count);
	iterations_per_ms = (double)iteration_count / (get_thread_cpu_ms() - start_ms);
}

/* Requests arrive at a random phase of any clock that has the sampling period. */
UNINSTRUMENTED void wait_for_request(void)
{
	usleep((useconds_t)(random() % sampling_period_us));
}

static void *run_equal_stages(void *unused)
{
	for (enum function_index stage = PARSE; stage <= COMPRESS; stage++)
		call_for_ms(stage, 1);
	return unused;
}

/* The whole request is shorter than the default sampling period. */
static void *run_short_stages(void *unused)
{
	call_for_ms(PARSE, 0.37);
	call_for_ms(EXECUTE, 0.55);
	return unused;
}

static void run_in_thread(void *(*handler)(void *))
{
	join_thread(start_thread(handler, NULL));
}

static void run_in_process(void *(*handler)(void *))
{
	const pid_t child = fork();

	if (child == 0) {
		handler(NULL);
		exit(0);
	}
	wait_for_child(child);
}

static void serve_requests(int request_count, void (*dispatch)(void *(*)(void *)),
			   void *(*handler)(void *))
{
	for (int i = 0; i < request_count; i++) {
		wait_for_request();
		dispatch(handler);
	}
}

static void run_equal_threads(void)
{
	serve_requests(250, run_in_thread, run_equal_stages);
}

static void run_equal_processes(void)
{
	serve_requests(250, run_in_process, run_equal_stages);
}

static void run_short_threads(void)
{
	serve_requests(1100, run_in_thread, run_short_stages);
}

static void run_short_processes(void)
{
	serve_requests(1100, run_in_process, run_short_stages);
}

/* The coarse clock advances on the tick. A preempted observation of that is discarded. */
UNINSTRUMENTED double find_tick_ms(void)
{
	for (;;) {
		const double coarse_ms = read_clock_ms(CLOCK_MONOTONIC_COARSE);
		double before_ms = 0;

		for (double now_ms; now_ms = read_clock_ms(CLOCK_MONOTONIC),
				    read_clock_ms(CLOCK_MONOTONIC_COARSE) == coarse_ms;)
			before_ms = now_ms;
		if (read_clock_ms(CLOCK_MONOTONIC) - before_ms < 0.3)
			return before_ms;
	}
}

UNINSTRUMENTED void sleep_until_ms(double deadline_ms)
{
	const long deadline_ns = (long)(deadline_ms * 1e6);
	const struct timespec deadline = { deadline_ns / 1000000000, deadline_ns % 1000000000 };

	REQUIRE(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL) == 0);
}

/* Each iteration is 0.9 ms in the kernel, then 1.4 ms in user mode, in which the tick falls. */
static void run_periodic_loop(void)
{
	struct timespec tick;

	zero_fd = open("/dev/zero", O_RDONLY);
	REQUIRE(zero_fd >= 0 && clock_getres(CLOCK_MONOTONIC_COARSE, &tick) == 0);
	call_timed(READ, 200);

	const long read_count = 1 + (long)(0.9 * 200 / functions[READ].cpu_ms);
	const long ticks_per_iteration = (4000000 + tick.tv_nsec - 1) / tick.tv_nsec;
	const double period_ms = (double)(ticks_per_iteration * tick.tv_nsec) / 1e6;
	double deadline_ms = find_tick_ms() - 1.6;

	for (int i = 0; i < 400; i++) {
		while (deadline_ms < read_clock_ms(CLOCK_MONOTONIC))
			deadline_ms += period_ms;
		sleep_until_ms(deadline_ms);
		call_timed(READ, read_count);
		call_for_ms(EXECUTE, 1.4);
	}
}

static void run_short_windows(void)
{
	for (int i = 0; i < 1400; i++) {
		moncontrol(1);
		call_for_ms(EXECUTE, 0.33);
		moncontrol(0);
		call_for_ms(POLL, 0.1 + 0.2 * drand48());
	}
}

static sem_t job_done;

static void *run_pool_thread(void *unused)
{
	call_for_ms(EXECUTE, 1.5);
	sem_post(&job_done);
	pause();
	return unused;
}

/* The threads are still blocked when the process exits. */
static void run_idle_pool(void)
{
	sem_init(&job_done, 0, 0);
	for (int i = 0; i < 250; i++) {
		wait_for_request();
		start_thread(run_pool_thread, NULL);
		REQUIRE(sem_wait(&job_done) == 0);
	}
}

/* A PostgreSQL backend receives its latch wake-ups this way. */
static void run_signalfd_reader(void)
{
	struct signalfd_siginfo information;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGURG);
	signal(SIGURG, SIG_IGN);
	REQUIRE(sigprocmask(SIG_BLOCK, &signals, NULL) == 0);

	const int fd = signalfd(-1, &signals, SFD_NONBLOCK);

	REQUIRE(fd >= 0);
	for (int i = 0; i < 250; i++) {
		const bool is_signal_sent = i % 10 == 0;

		if (is_signal_sent)
			kill(getpid(), SIGURG);
		call_for_ms(EXECUTE, 2.3);
		if (is_signal_sent)
			REQUIRE(read(fd, &information, sizeof information) > 0 &&
				information.ssi_code == SI_USER);
		REQUIRE(read(fd, &information, sizeof information) < 0 && errno == EAGAIN);
	}
}

static void *run_long_render(void *unused)
{
	call_for_ms(RENDER, 350);
	return unused;
}

static void *run_long_compression(void *unused)
{
	call_for_ms(COMPRESS, 350);
	return unused;
}

/* One long call each in the main thread, a concurrent thread and a child process. */
static void run_long_calls(void)
{
	const pthread_t thread = start_thread(run_long_render, NULL);

	call_for_ms(EXECUTE, 350);
	join_thread(thread);
	run_in_process(run_long_compression);
}

static const struct workload {
	const char *name;
	void (*run)(void);
} workloads[] = {
	{ "equal_threads", run_equal_threads }, { "equal_processes", run_equal_processes },
	{ "short_threads", run_short_threads }, { "short_processes", run_short_processes },
	{ "periodic_loop", run_periodic_loop }, { "short_windows", run_short_windows },
	{ "idle_pool", run_idle_pool },         { "signalfd_reader", run_signalfd_reader },
	{ "long_calls", run_long_calls },
};

int main(int argc, char **argv)
{
	REQUIRE(argc == 3);
	sampling_period_us = strtol(argv[2], NULL, 10);
	functions = mmap(NULL, sizeof initial_functions, PROT_READ | PROT_WRITE,
			 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	REQUIRE(sampling_period_us > 0 && functions != MAP_FAILED);
	memcpy(functions, initial_functions, sizeof initial_functions);
	calibrate_loop();
	for (size_t i = 0; i < COUNT_OF(workloads); i++)
		if (strcmp(argv[1], workloads[i].name) == 0)
			workloads[i].run();
	for (size_t i = 0; i < FUNCTION_COUNT; i++)
		if (functions[i].call_count > 0)
			print_line("%s %s %ld %f\n", functions[i].name, functions[i].kind,
				   functions[i].call_count, functions[i].cpu_ms / 1e3);
	return 0;
}
