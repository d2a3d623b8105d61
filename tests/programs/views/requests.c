/* Usage: requests REQUESTS LOOKUPS. Each request makes LOOKUPS * (MPI rank + 1) lookups. */
#include "tests/programs/work.h"

OUT_OF_LINE static void lookup(void)
{
	BARRIER();
}

OUT_OF_LINE static void serve(long lookups)
{
	for (long i = 0; i < lookups; i++)
		lookup();
}

int main(int argc, char **argv)
{
	const char *rank = getenv("OMPI_COMM_WORLD_RANK");
	const long factor = rank ? strtol(rank, NULL, 10) + 1 : 1;

	REQUIRE(argc == 3);
	for (long remaining = strtol(argv[1], NULL, 10); remaining > 0; remaining--)
		serve(strtol(argv[2], NULL, 10) * factor);
	return 0;
}
