
CREATE FUNCTION pin_bench_cpus()
RETURNS TABLE (
	cpu integer,
	core integer,
	socket integer,
	node integer)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

REVOKE ALL ON FUNCTION pin_bench_cpus FROM PUBLIC;
