/*
 * cpus.h
 *		The CPUs that workers may run on, and binding a process to one.
 */
#ifndef PIN_BENCH_CPUS_H
#define PIN_BENCH_CPUS_H

#include "utils/array.h"

#define ANY_CPU (-1)

/*
 * Fill in a CPU for each worker, and return whether each has one to itself.
 * "asked" lists CPUs to use in turn.  NULL stands for pin_bench_cpus(), and an
 * empty list leaves the choice to the kernel.
 */
extern bool assign_cpus(ArrayType *asked, int workers, int *assigned);

extern void bind_to_cpu(int cpu);

#endif /* PIN_BENCH_CPUS_H */
