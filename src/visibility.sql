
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
