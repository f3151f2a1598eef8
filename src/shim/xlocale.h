/*
 * xlocale.h
 *		Stand-in for a header that glibc dropped in 2.26.
 *
 * conda-forge's server was configured against an older glibc, so its c.h asks
 * for this file.  The compiler looks here last, so a real one always wins.
 */
#include <locale.h>
