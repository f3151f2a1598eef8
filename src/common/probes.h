/*
 * probes.h
 *		Finding out by experiment what a pin does on this server.
 */
#ifndef PIN_BENCH_PROBES_H
#define PIN_BENCH_PROBES_H

/* Is a pin entered in a ResourceOwner?  False if the pool is too small. */
extern bool probe_pins_use_resowner(bool *result);

/* Does a buffer hit take an LWLock, as a look in the mapping table must? */
extern bool probe_pins_lock_mapping(void);

#endif /* PIN_BENCH_PROBES_H */
