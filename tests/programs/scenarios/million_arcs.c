/* A thousand call sites each call a thousand functions, twice. */
#include "tests/programs/scenario.h"

#define DEFINE_CALLEE(n)                        \
	OUT_OF_LINE static void callee##n(void) \
	{                                       \
		BARRIER();                      \
	}
#define LIST_CALLEE(n) callee##n,
#define CALL_INDIRECTLY(n) callee();
THOUSAND(DEFINE_CALLEE, 1)

OUT_OF_LINE static void call_from_a_thousand_sites(void (*callee)(void)){ THOUSAND(CALL_INDIRECTLY,
										   1) }

SCENARIO(creates_a_million_arcs)
{
	static void (*const callees[])(void) = { THOUSAND(LIST_CALLEE, 1) };

	for (size_t i = 0; i < 2 * COUNT_OF(callees); i++)
		call_from_a_thousand_sites(callees[i % COUNT_OF(callees)]);
	EXPECT_CALLS(call_from_a_thousand_sites, 2000);
}
