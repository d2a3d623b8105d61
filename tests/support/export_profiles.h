/* Profiles for the export and `top` suites. Each generator writes ./gmon.kprof. */
#pragma once

/* A function name with markup, control characters and invalid UTF-8, and its escaped form. */
#define UNSAFE_NAME "</script><!--<img src=x onerror=a()>\"'&;\n\033[2J\xff\xc3\xa9 7"
#define UNSAFE_NAME_ESCAPED "</script><!--<img src=x onerror=a()>\"'&;\\x0a\\x1b[2J\\xff\xc3\xa9 7"

/* Builds tests/programs/exported.c with one function renamed to UNSAFE_NAME; returns the path. */
const char *build_unsafe_name_program(void);

void profile_real_program(void);
void profile_page_faults(void);
void profile_with_start_off(void);

/* Synthetic profiles with known values: see generate_known_profile(). */
void make_known_profile(void);
void make_profile_without_stacks(void);
void make_profile_without_samples(void);

/* `main` calls f0, f1 and so on; f0 recurses to KP_MAX_STACK_DEPTH. */
void make_wide_profile(unsigned function_count);
