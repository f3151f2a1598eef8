CREATE TABLE pages (id int PRIMARY KEY, pad text)
    WITH (fillfactor = 10, autovacuum_enabled = off);
INSERT INTO pages SELECT i, repeat('x', 600) FROM generate_series(1, 50) i;
CREATE TEMP TABLE temp_pages (LIKE pages) WITH (fillfactor = 10);
INSERT INTO temp_pages TABLE pages;

-- the working set shrinks to the relation
SELECT b.layer, b.pages
FROM unnest('{read,recent,repin,resowner,refcount,mapping,lock,descriptor,empty}'::text[]) l,
     pin_bench(10, layer => l, relation => 'pages', samples => 1) b;
SELECT pages FROM pin_bench(1, relation => 'pages_pkey');
SELECT pages, backend FROM pin_bench(10, layer => 'local', relation => 'temp_pages');

-- a fresh backend can pin what only this transaction sees, and has locked
BEGIN;
CREATE UNLOGGED TABLE uncommitted AS SELECT 1;
SELECT pages, backend FROM pin_bench(1, relation => 'uncommitted');
ROLLBACK;

-- each op is one hit on the table itself
BEGIN;
CREATE FUNCTION hits(samples int) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    before bigint := pg_stat_get_xact_blocks_hit('pages'::regclass);
BEGIN
    PERFORM pin_bench(10, relation => 'pages', ops => 100, samples => samples);
    RETURN pg_stat_get_xact_blocks_hit('pages'::regclass) - before;
END $$;
SELECT hits(4) - hits(1) AS hits_in_three_samples;
ROLLBACK;

SELECT count(*), sum(id), pg_relation_size('pages') / 8192 AS pages FROM pages;

-- unsuitable relations
CREATE VIEW a_view AS SELECT 1;
CREATE TABLE parted (i int) PARTITION BY RANGE (i);
CREATE TABLE no_rows ();
SELECT pin_bench(relation => 'a_view');
SELECT pin_bench(relation => 'parted');
SELECT pin_bench(1, relation => 'no_rows');
SELECT pin_bench(51, relation => 'pages');
SELECT pin_bench(10, pages => 51, relation => 'pages');
SELECT pin_bench(10, relation => 'temp_pages');
SELECT pin_bench(10, layer => 'local', relation => 'pages');
SELECT pin_bench(relation => 0::regclass);
SELECT pin_bench(relation => 4000000000::oid::regclass);

-- privileges
CREATE ROLE regress_pin_bench;
SELECT proname FROM pg_proc
WHERE proname LIKE 'pin\_bench%' AND has_function_privilege('regress_pin_bench', oid, 'EXECUTE');
GRANT EXECUTE ON FUNCTION pin_bench, pin_bench_info TO regress_pin_bench;
SET ROLE regress_pin_bench;
SELECT pins FROM pin_bench(1, pages => 1);
SELECT clock_ns > 0 AS timed FROM pin_bench_info();
SET pin_bench.own_pool = on;
SELECT pin_bench(1, relation => 'pages');
SELECT pin_bench(1, relation => 'pages_pkey');
RESET ROLE;
GRANT SELECT ON pages TO regress_pin_bench;
SET ROLE regress_pin_bench;
SELECT pins FROM pin_bench(1, relation => 'pages_pkey');
RESET ROLE;

DROP OWNED BY regress_pin_bench;
DROP ROLE regress_pin_bench;
DROP VIEW a_view;
DROP TABLE pages, parted, no_rows;
