
CREATE FUNCTION take_pins(relation regclass, blocks integer, times integer) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION pinned_buffers(relation regclass) RETURNS integer
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION owner_script(relation regclass, script text) RETURNS text
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
