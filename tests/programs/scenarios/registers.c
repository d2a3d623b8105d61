/* Registers that are live at function entry are preserved before, during and after patching. */
#include <fenv.h>
#include <stdarg.h>

#include "tests/programs/scenario.h"

#define ITERATIONS 100000

OUT_OF_LINE static long sum_integers(long a, long b, long c, long d, long e, long f, long g)
{
	return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g;
}

OUT_OF_LINE static double sum_variadic(int count, ...)
{
	va_list list;
	double sum = 0;

	va_start(list, count);
	while (count-- > 0)
		sum = sum * 2 + va_arg(list, double);
	va_end(list);
	return sum;
}

/* gcc keeps the address of the arguments in r10 while it realigns such a frame. */
OUT_OF_LINE static long use_realigned_frame(long a, long b, long c, long d, long e, long f,
					    long on_stack)
{
	_Alignas(64) volatile long aligned = on_stack;
	volatile char *variable = __builtin_alloca((size_t)(a & 15) + 1);

	*variable = (char)(b + c + d + e + f);
	return aligned;
}

OUT_OF_LINE static int get_errno(void)
{
	return errno;
}

static void *check_scalars(void *unused)
{
	feclearexcept(FE_ALL_EXCEPT);
	for (long i = 0; i < ITERATIONS; i++) {
		REQUIRE(sum_integers(i, 1, 2, 3, 4, 5, i) == 8 * i + 70);
		REQUIRE(sum_variadic(8, 1., 1., 1., 1., 1., 1., 1., (double)i) == 254. + (double)i);
		REQUIRE(use_realigned_frame(i, 0, 0, 0, 0, 0, i) == i);
		errno = (int)i;
		REQUIRE(get_errno() == i);
	}
	REQUIRE(!fetestexcept(FE_ALL_EXCEPT));
	EXPECT_CALLS(sum_integers, ITERATIONS);
	EXPECT_CALLS(sum_variadic, ITERATIONS);
	EXPECT_CALLS(use_realigned_frame, ITERATIONS);
	return unused;
}

SCENARIO(scalar_arguments_and_errno_survive)
{
	run_threads(2, check_scalars);
	check_scalars(NULL);
}

#ifdef __x86_64__
#define WIDE_VECTOR_TARGET __attribute__((target("avx")))
#define HAS_WIDE_VECTORS __builtin_cpu_supports("avx")
#else
#define WIDE_VECTOR_TARGET
#define HAS_WIDE_VECTORS true
#endif

typedef double vector __attribute__((vector_size(32)));

WIDE_VECTOR_TARGET OUT_OF_LINE static vector sum_vectors(vector a, vector b, vector c, vector d,
							 vector e, vector f, vector g, vector h)
{
	return a + b + c + d + e + f + g + h;
}

WIDE_VECTOR_TARGET static void *check_vectors(void *unused)
{
	for (long i = 0; i < ITERATIONS; i++) {
		const vector v = { 1, 2, 3, (double)i };
		const vector sum = sum_vectors(v, v, v, v, v, v, v, v + v);

		REQUIRE(sum[0] == 9 && sum[2] == 27 && sum[3] == 9 * (double)i);
	}
	EXPECT_CALLS(sum_vectors, ITERATIONS);
	return unused;
}

SCENARIO(vector_arguments_survive)
{
	call_leaf(1);
	if (HAS_WIDE_VECTORS)
		run_threads(2, check_vectors);
}

#ifndef __clang__
/* The static chain is in r10, and gcc pushes it before it calls __fentry__. */
SCENARIO(nested_functions_keep_their_static_chain)
{
	volatile long sum = 0;

	OUT_OF_LINE void nested(long increment)
	{
		sum += increment;
	}

	for (long i = 0; i < ITERATIONS; i++)
		nested(2);
	REQUIRE(sum == 2 * ITERATIONS);
	print_line("arc %s nested.0 %ld\n", __func__, (long)ITERATIONS);
}
#endif
