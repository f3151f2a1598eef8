/*
 * settings.h
 *		The extension's settings, which pin_bench.c defines.
 */
#ifndef PIN_BENCH_SETTINGS_H
#define PIN_BENCH_SETTINGS_H

extern bool pin_bench_fresh_backend;
extern bool pin_bench_own_pool;

#define OWN_POOL_HINT                                                         \
	"On a server that does nothing else, a superuser can set "                \
	"pin_bench.own_pool to on."

#endif /* PIN_BENCH_SETTINGS_H */
