// C++: exceptions, threads and objects that live outside main.
#include <stdexcept>
#include <thread>
#include <vector>

#include "tests/programs/scenario.h"

extern "C" {
OUT_OF_LINE void thrower(int number)
{
	if (number % 4 == 0)
		throw std::runtime_error("expected");
}

OUT_OF_LINE void cleanup()
{
	BARRIER();
}
}

struct Guard {
	~Guard()
	{
		cleanup();
	}
};

static void throw_and_catch()
{
	const int rounds = 40000;
	int caught = 0;

	for (int i = 0; i < rounds; i++) {
		try {
			const Guard guard;

			thrower(i);
		} catch (const std::runtime_error &) {
			caught++;
		}
	}
	REQUIRE(caught == rounds / 4);
	EXPECT_CALLS(thrower, rounds);
	EXPECT_CALLS(cleanup, rounds);
}

SCENARIO(throws_in_several_threads)
{
	std::vector<std::thread> threads(3);

	for (std::thread &thread : threads)
		thread = std::thread(throw_and_catch);
	for (std::thread &thread : threads)
		thread.join();
}

SCENARIO(destroys_static_and_thread_local_objects)
{
	static const Guard at_exit;

	std::thread([] { thread_local const Guard at_thread_exit; }).join();
	std::thread([] {
		const Guard unwound;

		pthread_exit(nullptr);
	}).join();
	EXPECT_CALLS(cleanup, 3);
}
