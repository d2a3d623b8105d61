/* Writes the profile at normal exit. */
#pragma once

/* Writes gmon.out and gmon.kprof as an exit would, but keeps the segment. */
void kp_write_profile_now(void);
