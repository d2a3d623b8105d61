#include "ctl/symbols/demangle.h"

#include "ctl/symbols/libbfd.h"

#include <libiberty/demangle.h>

char *kp_demangle(const char *symbol)
{
	if (symbol[0] != '_' || (symbol[1] != 'Z' && symbol[1] != 'R'))
		return nullptr;
	return bfd_demangle(nullptr, symbol, DMGL_PARAMS | DMGL_ANSI);
}
