/*
 * time_away.h
 *		How long a worker was kept from its CPU.
 */
#ifndef PIN_BENCH_TIME_AWAY_H
#define PIN_BENCH_TIME_AWAY_H

/*
 * For how long, since the last call, did another process or the hypervisor
 * have our CPU?  Sleeping on a lock does not count: that is the op's own cost.
 */
extern int64 ns_away(int64 now);

#endif /* PIN_BENCH_TIME_AWAY_H */
