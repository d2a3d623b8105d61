/* Functions whose prologues handle their arguments differently. main passes (11, 22, 33). */
#include <stdarg.h>

#define OUT_OF_LINE __attribute__((noinline))

static volatile long sink;

OUT_OF_LINE long whole(long a, long b, long c)
{
	sink = a;
	sink = b;
	sink = c;
	return 0;
}

OUT_OF_LINE long narrow(int a, unsigned char b, short c)
{
	sink = a;
	sink = b;
	sink = c;
	return 0;
}

OUT_OF_LINE long stepped(long a, long b, long c)
{
	sink = a - 1;
	sink = b + 100;
	sink = c - 7;
	return 0;
}

OUT_OF_LINE long summed(long a, long b, long c)
{
	return a + b + c;
}

OUT_OF_LINE int balanced(int a, int b, int c)
{
	return a - b + c + 1;
}

OUT_OF_LINE long mixed(double x, long a, float y, long b, long c)
{
	sink = (long)(x * y);
	return whole(a, b, c) + 1;
}

OUT_OF_LINE long variable(long a, ...)
{
	va_list arguments;

	va_start(arguments, a);

	const long b = va_arg(arguments, long);
	const long c = va_arg(arguments, long);

	va_end(arguments);
	return whole(a, b, c) + 1;
}

#define WITH_FRAME(name, size)                        \
	OUT_OF_LINE long name(long a, long b, long c) \
	{                                             \
		volatile char frame[size];            \
                                                      \
		frame[a] = 1;                         \
		return whole(a, b, c) + frame[a];     \
	}

WITH_FRAME(small_frame, 600)
WITH_FRAME(middling_frame, 5000)
WITH_FRAME(large_frame, 70000)

int main(void)
{
	static volatile long a = 11, b = 22, c = 33;

	/* Enough iterations to take both the slow path and the fast path. */
	for (int i = 0; i < 2000; i++) {
		sink += whole(a, b, c);
		sink += narrow((int)a, (unsigned char)b, (short)c);
		sink += stepped(a, b, c);
		sink += summed(a, b, c);
		sink += balanced((int)a, (int)b, (int)c);
		sink += mixed(1.5, a, 2.5F, b, c);
		sink += variable(a, b, c);
		sink += small_frame(a, b, c);
		sink += middling_frame(a, b, c);
		sink += large_frame(a, b, c);
	}
	return 0;
}
