-- complain if script is sourced in psql, rather than via ALTER EXTENSION
\echo Use "ALTER EXTENSION pin_bench UPDATE TO '1.1'" to load this file. \quit

-- Five functions gain arguments or columns, which takes a new function.  The
-- old ones step aside first, and hand over their owners and grants below.

ALTER FUNCTION pin_bench(bigint, text, text, text, bigint, regclass,
	bigint, bigint, bigint, bigint, bigint, bigint, boolean)
	RENAME TO pin_bench_1_0;
ALTER FUNCTION pin_bench_samples(bigint, text, text, text, bigint,
	regclass, bigint, bigint, bigint, bigint, bigint, bigint,
	boolean)
	RENAME TO pin_bench_samples_1_0;
ALTER FUNCTION pin_bench_trace(bigint, text, text, text, bigint,
	regclass, bigint, bigint, bigint, bigint)
	RENAME TO pin_bench_trace_1_0;
ALTER FUNCTION pin_bench_info()
	RENAME TO pin_bench_info_1_0;
ALTER FUNCTION pin_bench_contention(bigint, text, text, bigint, bigint,
	integer[], bigint, bigint)
	RENAME TO pin_bench_contention_1_0;

CREATE FUNCTION pin_bench(
	pins bigint DEFAULT 100,
	pattern text DEFAULT 'fifo',
	layer text DEFAULT 'read',
	shape text DEFAULT 'window',
	pages bigint DEFAULT NULL,
	relation regclass DEFAULT NULL,
	background bigint DEFAULT 0,
	stride bigint DEFAULT 1,
	seed bigint DEFAULT 0,
	ops bigint DEFAULT 1024,
	pressure bigint DEFAULT 0,
	samples bigint DEFAULT 31,
	keep boolean DEFAULT false,
	page_order text DEFAULT 'sequential',
	pool text DEFAULT 'fresh',
	OUT pins integer,
	OUT pattern text,
	OUT layer text,
	OUT shape text,
	OUT pages integer,
	OUT ns_per_op float8,
	OUT ns_low float8,
	OUT ns_high float8,
	OUT ns_empty float8,
	OUT page_order text,
	OUT pool text,
	OUT hit_ratio float8,
	OUT backend text)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

CREATE FUNCTION pin_bench_samples(
	pins bigint DEFAULT 100,
	pattern text DEFAULT 'fifo',
	layer text DEFAULT 'read',
	shape text DEFAULT 'window',
	pages bigint DEFAULT NULL,
	relation regclass DEFAULT NULL,
	background bigint DEFAULT 0,
	stride bigint DEFAULT 1,
	seed bigint DEFAULT 0,
	ops bigint DEFAULT 1024,
	pressure bigint DEFAULT 0,
	samples bigint DEFAULT 31,
	keep boolean DEFAULT false,
	page_order text DEFAULT 'sequential',
	pool text DEFAULT 'fresh')
RETURNS TABLE (
	pins integer,
	pattern text,
	layer text,
	shape text,
	pages integer,
	sample integer,
	ops integer,
	ns_per_op float8,
	page_order text,
	pool text,
	hit_ratio float8,
	backend text)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

CREATE FUNCTION pin_bench_trace(
	pins bigint DEFAULT 4,
	pattern text DEFAULT 'fifo',
	layer text DEFAULT 'read',
	shape text DEFAULT 'window',
	pages bigint DEFAULT NULL,
	relation regclass DEFAULT NULL,
	background bigint DEFAULT 0,
	stride bigint DEFAULT 1,
	seed bigint DEFAULT 0,
	ops bigint DEFAULT 8,
	page_order text DEFAULT 'sequential',
	pool text DEFAULT 'fresh')
RETURNS TABLE (
	event integer,
	page integer,
	buffer integer,
	action text,
	held integer)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

CREATE FUNCTION pin_bench_info(
	OUT version text,
	OUT version_num integer,
	OUT compiler text,
	OUT cflags text,
	OUT optimized boolean,
	OUT assertions boolean,
	OUT checksums boolean,
	OUT huge_pages text,
	OUT shared_buffers integer,
	OUT clock text,
	OUT clock_ns float8,
	OUT pins_use_resowner boolean,
	OUT pins_lock_mapping boolean)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

CREATE FUNCTION pin_bench_contention(
	workers bigint DEFAULT 2,
	op text DEFAULT 'pin',
	buffers text DEFAULT 'hot',
	connections bigint DEFAULT 0,
	seed bigint DEFAULT 0,
	cpus integer[] DEFAULT NULL,
	sample_us bigint DEFAULT NULL,
	samples bigint DEFAULT 31,
	pages bigint DEFAULT NULL,
	page_order text DEFAULT 'random',
	pool text DEFAULT 'fresh',
	keep boolean DEFAULT false,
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
	OUT misses float8,
	OUT pages integer,
	OUT page_order text,
	OUT pool text)
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

DO $$
DECLARE
	pair record;
	grantee oid;
BEGIN
	FOR pair IN
		WITH ours AS (
			SELECT p.*
			FROM pg_extension e
			JOIN pg_depend d ON d.refclassid = e.tableoid AND d.refobjid = e.oid
			JOIN pg_proc p ON d.classid = p.tableoid AND d.objid = p.oid
			WHERE e.extname = 'pin_bench' AND d.deptype = 'e')
		SELECT o.oid::regprocedure AS former, n.oid::regprocedure AS latest,
			o.proowner AS owner,
			coalesce(o.proacl, acldefault('f', o.proowner)) AS acl
		FROM ours o JOIN ours n ON o.proname = n.proname || '_1_0'
	LOOP
		EXECUTE format('ALTER FUNCTION %s OWNER TO %s',
			pair.latest, pair.owner::regrole);

		-- Have the server note which roles the function depends on: those of
		-- the old grants, and none that default privileges have added.
		FOR grantee IN
			SELECT a.grantee FROM pg_proc p, aclexplode(p.proacl) a
			WHERE p.oid = pair.latest AND a.grantee NOT IN (0, pair.owner)
		LOOP
			EXECUTE format('REVOKE ALL ON FUNCTION %s FROM %s',
				pair.latest, grantee::regrole);
		END LOOP;
		FOR grantee IN
			SELECT a.grantee FROM aclexplode(pair.acl) a WHERE a.grantee <> 0
		LOOP
			EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s',
				pair.latest, grantee::regrole);
		END LOOP;

		-- pg_dump leaves out the grants that a function had when it joined
		-- the extension, so it joins again with none.  Then it gets the old
		-- list as it was, with each grantor and grant option.
		EXECUTE format('ALTER EXTENSION pin_bench DROP FUNCTION %s', pair.latest);
		UPDATE pg_proc
		SET proacl = ARRAY[makeaclitem(proowner, proowner, 'EXECUTE', false)]
		WHERE oid = pair.latest;
		EXECUTE format('ALTER EXTENSION pin_bench ADD FUNCTION %s', pair.latest);
		UPDATE pg_proc SET proacl = pair.acl WHERE oid = pair.latest;

		-- One that a view needs stays, outside the extension, to be dumped
		-- with the view.
		EXECUTE format('ALTER EXTENSION pin_bench DROP FUNCTION %s', pair.former);
		BEGIN
			EXECUTE format('DROP FUNCTION %s', pair.former);
		EXCEPTION WHEN dependent_objects_still_exist THEN
			RAISE WARNING 'function % is kept, because other objects use it',
				pair.former::oid::regproc
			USING HINT = 'They still work.  Create them again, and you can drop it.';
		END;
	END LOOP;
END
$$;

COMMENT ON FUNCTION pin_bench(bigint, text, text, text, bigint, regclass,
	bigint, bigint, bigint, bigint, bigint, bigint, boolean,
	text, text)
	IS 'time a buffer pin and its release';
COMMENT ON FUNCTION pin_bench_samples(bigint, text, text, text, bigint,
	regclass, bigint, bigint, bigint, bigint, bigint, bigint,
	boolean, text, text)
	IS 'time a buffer pin and its release, with a row for each sample';
COMMENT ON FUNCTION pin_bench_trace(bigint, text, text, text, bigint,
	regclass, bigint, bigint, bigint, bigint, text, text)
	IS 'list the pins and releases of one sample';
COMMENT ON FUNCTION pin_bench_info()
	IS 'describe the server''s build, its clock, and what its pins do';
COMMENT ON FUNCTION pin_bench_refcount(text, bigint, text, text, text, bigint,
	bigint, bigint, bigint, bigint, boolean)
	IS 'time a private refcount design, outside the buffer manager';
COMMENT ON FUNCTION pin_bench_refcount_samples(text, bigint, text, text, text,
	bigint, bigint, bigint, bigint, bigint, boolean)
	IS 'time a private refcount design, with a row for each sample';
COMMENT ON FUNCTION pin_bench_refcount_layout(text, integer[], bigint)
	IS 'show where a private refcount design puts the given keys';
COMMENT ON FUNCTION pin_bench_refcount_designs()
	IS 'list the private refcount designs';
COMMENT ON FUNCTION pin_bench_contention(bigint, text, text, bigint, bigint,
	integer[], bigint, bigint, bigint, text, text, boolean)
	IS 'time an operation in several workers at once';
COMMENT ON FUNCTION pin_bench_cpus()
	IS 'list the CPUs that workers may use';
COMMENT ON FUNCTION pin_bench_visibility(bigint, text, text, boolean,
	integer[], bigint, bigint)
	IS 'time a test of whether a deleted tuple is dead to all';
COMMENT ON FUNCTION pin_bench_query(text, bigint)
	IS 'time a prepared statement, and roll it back';
COMMENT ON FUNCTION pin_bench_query_pins(text)
	IS 'count the buffers that a prepared statement keeps pinned';
COMMENT ON FUNCTION pin_bench_evict(regclass)
	IS 'put a table out of shared buffers';
