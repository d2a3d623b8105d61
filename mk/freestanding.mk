# Ports compile the recorder and the unwinder with their own, often older, compilers, and programs
# include kernelprof.h as C99 or C++.

PORT_CC ?= $(if $(shell command -v gcc-12),gcc-12,$(CC))
SYNTAX_CHECK = -fsyntax-only -I. $(WARNINGS) -Werror

.PHONY: lint-freestanding
lint: lint-freestanding

lint-freestanding:
	@$(PORT_CC) -std=gnu11 -ffreestanding $(SYNTAX_CHECK) kernelprof/core/*.c lib/unwind/*.c
	@$(PORT_CC) -std=c99 -pedantic $(SYNTAX_CHECK) -x c include/kernelprof.h
	@$(CXX) -std=c++11 -pedantic -fsyntax-only -Wall -Werror -x c++ include/kernelprof.h
