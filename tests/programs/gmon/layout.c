/* Each kind of symbol that gprof misattributes, in a fixed order. None is executed. */
#define LOCAL(name, size) \
	".type " name ",%function\n" name ":\n.skip " #size "\n.size " name "," #size "\n"
#define GLOBAL(name, size) ".globl " name "\n" LOCAL(name, size)

/* clang-format off */
__asm__(".pushsection .text\n.balign 16\n"
	GLOBAL("caller", 32)
	GLOBAL("parent", 32)
	GLOBAL("before_clones", 32)
	LOCAL("parent.part.0", 32)
	LOCAL("parent.cold", 32)
	LOCAL("parent._omp_fn.0", 32)
	LOCAL("parent.isra.0", 32)
	LOCAL("orphan.isra.0", 32)
	LOCAL("parent.lto_priv.0", 32)
	LOCAL("helper", 32)
	GLOBAL("before_helper_clone", 32)
	LOCAL("helper.constprop.0.isra.0", 32)
	GLOBAL("ends_odd", 17)
	GLOBAL("starts_odd", 15)
	".skip 32\n"
	GLOBAL("far", 4096)
	".popsection");
/* clang-format on */

int main(void)
{
	return 0;
}
