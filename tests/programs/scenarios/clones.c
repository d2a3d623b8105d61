/* Build with gcc -O2 -fipa-cp-clone, which clones and renames the two CPU-bound functions. */
#include "tests/programs/scenario.h"

struct pair {
	long used, ignored;
};

__attribute__((used)) OUT_OF_LINE static void uncalled_before(void)
{
	BARRIER();
}

__attribute__((noinline)) static void with_a_constant(int ms)
{
	BURN_MS(ms);
}

__attribute__((used)) OUT_OF_LINE static void uncalled_between(void)
{
	BARRIER();
}

__attribute__((noinline)) static long with_a_field(const struct pair *pair, long ignored)
{
	const long used = pair->used;

	(void)ignored;
	BURN_MS(2);
	return used;
}

SCENARIO(calls_clones)
{
	for (long i = 0; i < 50; i++) {
		with_a_constant(2);
		REQUIRE(with_a_field(&(struct pair){ i, 0 }, i) == i);
	}
	EXPECT_CALLS(uncalled_before, 0);
}
