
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
