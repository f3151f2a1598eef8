CREATE FUNCTION plain_loop(regclass, pins integer, pages integer, ops integer) RETURNS float8
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION plain_random_loop(regclass, pages integer, ops integer) RETURNS float8
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
