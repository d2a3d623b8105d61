/* Build with -fopenmp. */
#include "tests/programs/scenario.h"

SCENARIO(runs_a_parallel_loop)
{
#pragma omp parallel for num_threads(4)
	for (int i = 0; i < 4; i++) {
		call_leaf(500000);
		work();
	}
}
