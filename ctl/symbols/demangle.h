#pragma once

#include "include/annotations.h"

/* Returns the demangled C++ or Rust name, which the caller frees; nullptr for any other symbol. */
char *kp_demangle(const char *symbol);
