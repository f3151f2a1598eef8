/*
 * stand_ins.h
 *		Controls for the server functions that stand_ins.c imitates.
 */
#ifndef STAND_INS_H
#define STAND_INS_H

#include <setjmp.h>

#include "utils/resowner.h"

#define CHECK(condition)                                                      \
	((condition) ? (void) 0 :                                                 \
				   ExceptionalCondition(#condition, __FILE__, __LINE__))

/* An ERROR jumps here; with NULL it fails the test. */
extern jmp_buf *error_handler;
extern int warnings;

/* Allocating while this is false fails the test. */
extern bool may_allocate;
/* Counts down at each allocation; the one that takes it to zero is an ERROR. */
extern int allocations_until_failure;
extern int allocations_failed;
extern int64 bytes_allocated;

extern void *try_allocate(Size size);
extern MemoryContext root_context(void);

#endif /* STAND_INS_H */
