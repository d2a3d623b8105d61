/* Checks that an output file does not replace an input. */
#pragma once

/* Exits if `output` is a program or a library. */
void kp_check_overwrite_program(const char *output);

/* Exits if `output` is the file `source`, which may be nullptr. For lossy output. */
void kp_check_overwrite_source(const char *output, const char *source);
