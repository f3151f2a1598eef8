
CREATE FUNCTION subxact_end(regclass, held_elsewhere integer) RETURNS float8
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
