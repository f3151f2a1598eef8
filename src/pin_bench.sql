-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION pin_bench" to load this file. \quit

-- No function is STRICT: a NULL count is an error, not an empty result.
-- None is parallel safe: each runs in a subtransaction.

CREATE FUNCTION pin_bench(
	pins bigint DEFAULT 100,
	pattern text DEFAULT 'fifo',
	layer text DEFAULT 'read',
	shape text DEFAULT 'window',
	pages bigint DEFAULT NULL,
	relation regclass DEFAULT NULL,
	background bigint DEFAULT 0,
	stride bigint DEFAULT 1,
	seed bigint DEFAULT 0,
	ops bigint DEFAULT 1024,
	pressure bigint DEFAULT 0,
	samples bigint DEFAULT 31,
	keep boolean DEFAULT false,
	OUT pins integer,
	OUT pattern text,
	OUT layer text,
	OUT shape text,
	OUT pages integer,
	OUT ns_per_op float8,
	OUT ns_low float8,
	OUT ns_high float8,
	OUT ns_empty float8)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

CREATE FUNCTION pin_bench_samples(
	pins bigint DEFAULT 100,
	pattern text DEFAULT 'fifo',
	layer text DEFAULT 'read',
	shape text DEFAULT 'window',
	pages bigint DEFAULT NULL,
	relation regclass DEFAULT NULL,
	background bigint DEFAULT 0,
	stride bigint DEFAULT 1,
	seed bigint DEFAULT 0,
	ops bigint DEFAULT 1024,
	pressure bigint DEFAULT 0,
	samples bigint DEFAULT 31,
	keep boolean DEFAULT false)
RETURNS TABLE (
	pins integer,
	pattern text,
	layer text,
	shape text,
	pages integer,
	sample integer,
	ops integer,
	ns_per_op float8)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

CREATE FUNCTION pin_bench_trace(
	pins bigint DEFAULT 4,
	pattern text DEFAULT 'fifo',
	layer text DEFAULT 'read',
	shape text DEFAULT 'window',
	pages bigint DEFAULT NULL,
	relation regclass DEFAULT NULL,
	background bigint DEFAULT 0,
	stride bigint DEFAULT 1,
	seed bigint DEFAULT 0,
	ops bigint DEFAULT 8)
RETURNS TABLE (
	event integer,
	page integer,
	buffer integer,
	action text,
	held integer)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

CREATE FUNCTION pin_bench_info(
	OUT version text,
	OUT version_num integer,
	OUT compiler text,
	OUT cflags text,
	OUT optimized boolean,
	OUT assertions boolean,
	OUT checksums boolean,
	OUT huge_pages text,
	OUT shared_buffers integer,
	OUT clock text,
	OUT clock_ns float8,
	OUT pins_use_resowner boolean)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

REVOKE ALL ON FUNCTION
	pin_bench, pin_bench_samples, pin_bench_trace, pin_bench_info
FROM PUBLIC;
