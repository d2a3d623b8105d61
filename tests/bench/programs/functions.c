/*
 * One part of a large program: ten functions, or 10,000 with -DPART=N. Each group of ten is one
 * that is listed in the section `groups`, and nine that it calls.
 */
#define LEAF(name)                                      \
	static void name(void)                          \
	{                                               \
		for (volatile int i = 0; i < 20; i++) { \
		}                                       \
	}
#define CALL(name) name();
#define NINE(each, n)                                                                           \
	each(n##1) each(n##2) each(n##3) each(n##4) each(n##5) each(n##6) each(n##7) each(n##8) \
		each(n##9)

#define GROUP(n)               \
	NINE(LEAF, n)          \
	static void n##0(void) \
	{                      \
		NINE(CALL, n)  \
	}                      \
	static void (*const n##_entry)(void) __attribute__((used, section("groups"))) = n##0;

/* A macro cannot expand inside itself, so each level has its own. */
// clang-format off
#define GROUPS_10(n) GROUP(n##0) GROUP(n##1) GROUP(n##2) GROUP(n##3) GROUP(n##4) \
	GROUP(n##5) GROUP(n##6) GROUP(n##7) GROUP(n##8) GROUP(n##9)
#define GROUPS_100(n) GROUPS_10(n##0) GROUPS_10(n##1) GROUPS_10(n##2) GROUPS_10(n##3) \
	GROUPS_10(n##4) GROUPS_10(n##5) GROUPS_10(n##6) GROUPS_10(n##7) GROUPS_10(n##8) \
	GROUPS_10(n##9)
#define GROUPS_1000(n) GROUPS_100(n##0) GROUPS_100(n##1) GROUPS_100(n##2) GROUPS_100(n##3) \
	GROUPS_100(n##4) GROUPS_100(n##5) GROUPS_100(n##6) GROUPS_100(n##7) GROUPS_100(n##8) \
	GROUPS_100(n##9)
// clang-format on
#define PASTED_PART(part) GROUPS_1000(function_##part)
#define EXPANDED_PART(part) PASTED_PART(part)

#ifdef PART
EXPANDED_PART(PART)
#else
GROUP(function_)
#endif
