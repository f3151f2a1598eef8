
CREATE FUNCTION pin_bench_query_pins(
	statement text,
	OUT pins_held integer,
	OUT pins_peak integer)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

REVOKE ALL ON FUNCTION pin_bench_query_pins FROM PUBLIC;
