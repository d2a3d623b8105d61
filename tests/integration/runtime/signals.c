/* A program's signals, masks, stacks and waits behave as they do unprofiled, and it is still
 * sampled. */
#include "tests/support/scenario.h"

#define SCENARIO_FILE "signals.c"

SCENARIO_TEST(waits_while_another_thread_computes, main_builds)
SCENARIO_TEST(alternates_computing_and_waiting, main_builds)
SCENARIO_TEST(unblocks_signals_only_to_wait, main_builds)
SCENARIO_TEST(runs_in_a_handler_that_blocks_all_signals, main_builds)
SCENARIO_TEST(one_thread_waits_for_every_signal, main_builds)
SCENARIO_TEST(finds_no_signal_pending, main_builds)
SCENARIO_TEST(resets_every_signal, main_builds)
SCENARIO_TEST(uses_legacy_signal_functions, main_builds)
SCENARIO_TEST(ignores_every_signal, main_builds)
SCENARIO_TEST(handles_every_signal_and_gets_none, main_builds)
SCENARIO_TEST(runs_its_own_profiling_timer, main_builds)
SCENARIO_TEST(calls_in_high_frequency_signal_handlers, main_builds)
SCENARIO_TEST(jumps_out_of_handlers, main_builds)
SCENARIO_TEST(sees_only_its_own_alternate_stack, main_builds)
SCENARIO_TEST(runs_on_a_minimal_alternate_stack, main_builds)
SCENARIO_TEST(runs_on_an_ss_autodisarm_stack, main_builds)
SCENARIO_TEST(uses_sa_onstack_without_an_alternate_stack, main_builds)
SCENARIO_TEST(recovers_from_stack_overflow, main_builds)
SCENARIO_TEST(blocks_signals_by_system_call, main_builds)
SCENARIO_TEST(jumps_down_from_its_alternate_stack, main_builds, .flags = "-O2 -D_FORTIFY_SOURCE=2")

TEST_EACH(time_under_an_untracked_signal_mask_keeps_its_leaf, main_builds)
{
	require_perf();

	const json_t *report = run_scenario(SCENARIO_RUN("runs_under_the_sigsuspend_mask",
							 .build = main_builds[_i]))
				       .report;

	ASSERT_NEAR(get_self_seconds(report, "burn_in_handler"), 0.2, 0.05);
}

TEST(ticks_under_an_untracked_signal_mask_are_unsampled)
{
	const json_t *report = run_scenario(SCENARIO_RUN("runs_under_the_sigsuspend_mask",
							 .env = LIST("KERNELPROF_EVENT=timer")))
				       .report;

	ck_assert_double_ge(get_self_seconds(report, "[unsampled]"), 0.15);
}

#undef SCENARIO_FILE
#define SCENARIO_FILE "urgent.c"

SCENARIO_TEST(receives_only_its_own_sigurg, main_builds)
SCENARIO_TEST(receives_sigurg_from_its_own_timer, main_builds)
SCENARIO_TEST(sigaction_returns_the_installed_action, main_builds)
SCENARIO_TEST(handles_sigurg_with_sa_resethand, main_builds)
SCENARIO_TEST(uses_the_system_v_signal, main_builds)
SCENARIO_TEST(handler_runs_with_the_requested_mask_and_stack, main_builds)
SCENARIO_TEST(blocked_signal_stays_pending, main_builds)
SCENARIO_TEST(is_sampled_while_sigurg_is_pending, main_builds)
SCENARIO_TEST(receives_only_its_own_sigstkflt, main_builds)
SCENARIO_TEST(sigurg_stays_blocked_after_siglongjmp, main_builds)
SCENARIO_TEST(receives_sigurg_with_sigwait, main_builds)
/* The static archive cannot interpose exec, posix_spawn or pthread_kill: see kernelprof(7). */
SCENARIO_TEST(exec_preserves_blocked_and_ignored_sigurg, dynamic_builds)
SCENARIO_TEST(posix_spawn_preserves_blocked_and_ignored_sigurg, dynamic_builds)
SCENARIO_TEST(vfork_child_inherits_or_changes_sigurg, dynamic_builds)
SCENARIO_TEST(receives_each_signal_from_another_thread_once, dynamic_builds)
SCENARIO_TEST(is_woken_by_each_signal_from_another_thread, dynamic_builds)
SCENARIO_TEST(receives_sigurg_with_sigsuspend, main_builds)
SCENARIO_TEST(sigurg_interrupts_a_blocking_read, main_builds)
SCENARIO_TEST(threads_and_children_inherit_the_mask, main_builds)
SCENARIO_TEST(return_from_a_handler_restores_the_mask, main_builds)
SCENARIO_TEST(blocked_sigurg_is_never_lost, main_builds)
SCENARIO_TEST(is_signalled_by_another_thread_and_still_sampled, main_builds)
