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

-- Private refcount designs: each one's table alone, outside the buffer manager.
-- A sample goes once round the spare pages.  Unmixed keys are slow for only
-- part of that lap, which the median of shorter samples would hide.

CREATE FUNCTION pin_bench_refcount(
	design text DEFAULT 'ours',
	pins bigint DEFAULT 100,
	pattern text DEFAULT 'fifo',
	keys text DEFAULT 'dense',
	shape text DEFAULT 'window',
	pages bigint DEFAULT NULL,
	stride bigint DEFAULT 64,
	seed bigint DEFAULT 0,
	ops bigint DEFAULT 4096,
	samples bigint DEFAULT 21,
	keep boolean DEFAULT false,
	OUT design text,
	OUT pins integer,
	OUT pattern text,
	OUT keys text,
	OUT shape text,
	OUT pages integer,
	OUT bytes bigint,
	OUT slots integer,
	OUT probes_mean float8,
	OUT probes_max integer,
	OUT ns_per_op float8,
	OUT ns_low float8,
	OUT ns_high float8)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

CREATE FUNCTION pin_bench_refcount_samples(
	design text DEFAULT 'ours',
	pins bigint DEFAULT 100,
	pattern text DEFAULT 'fifo',
	keys text DEFAULT 'dense',
	shape text DEFAULT 'window',
	pages bigint DEFAULT NULL,
	stride bigint DEFAULT 64,
	seed bigint DEFAULT 0,
	ops bigint DEFAULT 4096,
	samples bigint DEFAULT 21,
	keep boolean DEFAULT false)
RETURNS TABLE (
	design text,
	pins integer,
	pattern text,
	keys text,
	shape text,
	pages integer,
	bytes bigint,
	slots integer,
	probes_mean float8,
	probes_max integer,
	sample integer,
	ops integer,
	ns_per_op float8)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

CREATE FUNCTION pin_bench_refcount_layout(
	design text DEFAULT 'no-array',
	keys integer[] DEFAULT
		'{2,3,5,7,11,13,17,19,23,29,31,37,41,43,47,53,59,61,67,71,73,79,83,89,97}',
	slots bigint DEFAULT 32)
RETURNS TABLE (
	key integer,
	part text,
	home integer,
	slot integer,
	probes integer,
	slots integer)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

CREATE FUNCTION pin_bench_refcount_designs()
RETURNS TABLE (design text, entry_bytes integer)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

REVOKE ALL ON FUNCTION
	pin_bench_refcount, pin_bench_refcount_samples, pin_bench_refcount_layout,
	pin_bench_refcount_designs
FROM PUBLIC;

CREATE FUNCTION pin_bench_contention(
	workers bigint DEFAULT 2,
	op text DEFAULT 'pin',
	buffers text DEFAULT 'hot',
	connections bigint DEFAULT 0,
	seed bigint DEFAULT 0,
	cpus integer[] DEFAULT NULL,
	sample_us bigint DEFAULT NULL,
	samples bigint DEFAULT 31,
	OUT workers integer,
	OUT op text,
	OUT buffers text,
	OUT connections integer,
	OUT ops_per_sec float8,
	OUT ns_per_op float8,
	OUT ns_low float8,
	OUT ns_high float8,
	OUT spread float8,
	OUT running float8,
	OUT oversubscribed boolean,
	OUT handoff_ns float8,
	OUT ns_samples float8[],
	OUT model_pin_retries float8,
	OUT model_release_retries float8,
	OUT model_header_waits float8,
	OUT misses float8)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

REVOKE ALL ON FUNCTION pin_bench_contention FROM PUBLIC;

CREATE FUNCTION pin_bench_cpus()
RETURNS TABLE (
	cpu integer,
	core integer,
	socket integer,
	node integer)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

REVOKE ALL ON FUNCTION pin_bench_cpus FROM PUBLIC;

CREATE FUNCTION pin_bench_visibility(
	workers bigint DEFAULT 1,
	test text DEFAULT 'vacuum',
	hints text DEFAULT 'unset',
	count_lookups boolean DEFAULT true,
	cpus integer[] DEFAULT NULL,
	sample_us bigint DEFAULT NULL,
	samples bigint DEFAULT 31,
	OUT workers integer,
	OUT test text,
	OUT hints text,
	OUT ops_per_sec float8,
	OUT ns_per_op float8,
	OUT ns_low float8,
	OUT ns_high float8,
	OUT spread float8,
	OUT running float8,
	OUT oversubscribed boolean,
	OUT handoff_ns float8,
	OUT ns_samples float8[],
	OUT lookups_per_tuple float8)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

REVOKE ALL ON FUNCTION pin_bench_visibility FROM PUBLIC;

CREATE FUNCTION pin_bench_query(
	statement text,
	samples bigint DEFAULT 11)
RETURNS TABLE (
	sample integer,
	ns bigint,
	rows bigint,
	buffer_hits bigint,
	buffer_reads bigint)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

CREATE FUNCTION pin_bench_evict(relation regclass)
RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

REVOKE ALL ON FUNCTION pin_bench_query, pin_bench_evict FROM PUBLIC;

CREATE FUNCTION pin_bench_query_pins(
	statement text,
	OUT pins_held integer,
	OUT pins_peak integer)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

REVOKE ALL ON FUNCTION pin_bench_query_pins FROM PUBLIC;
