/* src/test/modules/test_buffer_hint/test_buffer_hint--1.0.sql */

\echo Use "CREATE EXTENSION test_buffer_hint" to load this file. \quit

CREATE FUNCTION read_in_race(rel regclass, reuse bool) RETURNS void
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION read_block(rel regclass, block int4) RETURNS void
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
