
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
