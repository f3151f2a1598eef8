/*
 * isolated.h
 *		A cached array and dynahash, behind calls that cannot be inlined.
 */
#define REFCOUNT_BEHIND_CALLS

#include "cached.h"
