
CREATE FUNCTION widen_races() RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION check_pages(relation regclass, reads integer, seed integer) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION check_block(relation regclass, block integer) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION replay_reads(relation regclass, reads integer, seed integer) RETURNS text
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
