/* Symbolization edge cases: a template, an alias, a local symbol and a function in a header. */
#include "tests/programs/views/first.h"
#include "tests/programs/work.h"

namespace shapes
{
template <typename T> struct Box {
	OUT_OF_LINE static T volume(T side)
	{
		return side * side * side;
	}
};
} // namespace shapes

extern "C" {
OUT_OF_LINE int fetch(int value)
{
	return value + 1;
}
int __internal_fetch(int value) __attribute__((alias("fetch")));

OUT_OF_LINE static int hidden(int value)
{
	return value * 7;
}
}

int main(int argc, char **)
{
	return shapes::Box<int>::volume(hidden(fetch(argc))) == getpid();
}
