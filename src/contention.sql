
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
