-- Four rows, each on a page of its own.
CREATE TABLE wide (id int, filler char(1000)) WITH (fillfactor = 10, autovacuum_enabled = off);
INSERT INTO wide SELECT id, '' FROM generate_series(1, 4) id;
VACUUM FREEZE wide;

-- The first sample plans too; the others count the table's pages alone.
PREPARE scan AS SELECT * FROM wide WHERE id > 1;
SELECT sample, ns > 0 AS timed, rows, buffer_hits, buffer_reads
FROM pin_bench_query('scan', 3) WHERE sample > 1;

-- An evicted table is read again, and has lost no change.
UPDATE wide SET id = 5 WHERE id = 4;
SELECT pin_bench_evict('wide');
SELECT buffer_reads FROM pin_bench_query('scan', 2);
SELECT array_agg(id ORDER BY id) FROM wide;

-- Each execution is rolled back, so each finds the same rows.
PREPARE wipe AS DELETE FROM wide;
SELECT rows FROM pin_bench_query('wipe', 2);
SELECT count(*) FROM wide;
BEGIN READ ONLY;
SELECT rows FROM pin_bench_query('wipe');
ROLLBACK;

-- Pins held.  These tables have one page, so no version can read ahead.
CREATE TABLE top AS SELECT 1 AS id;
CREATE TABLE middle AS SELECT 1 AS id;
CREATE TABLE bottom AS SELECT 1 AS id;

-- A scan holds one, even if no row passes its filter.
PREPARE no_match AS SELECT count(*) FROM top WHERE id < 0;
SELECT * FROM pin_bench_query_pins('no_match');

-- Three scans hold three, also when one of them is inside a function.
CREATE FUNCTION look(int) RETURNS bigint LANGUAGE plpgsql
AS 'BEGIN RETURN (SELECT count(*) FROM bottom WHERE id <> $1); END';
PREPARE nested AS SELECT (SELECT look(top.id) FROM middle) FROM top;
SELECT * FROM pin_bench_query_pins('nested');

-- The caller's own pins do not count, and its table cannot be evicted.
BEGIN;
DECLARE idle CURSOR FOR SELECT * FROM middle;
FETCH idle;
SELECT * FROM pin_bench_query_pins('no_match');
SELECT pin_bench_evict('middle');
ROLLBACK;

-- With no row fetched, nothing was counted.
PREPARE no_scan AS SELECT 1;
SELECT pins_held IS NULL AS unknown FROM pin_bench_query_pins('no_scan');

-- An error is the query's own, and can be caught.
PREPARE broken AS SELECT 1 / (id - 3) FROM wide;
DO $$
BEGIN
	PERFORM pin_bench_query_pins('broken');
EXCEPTION WHEN division_by_zero THEN
	RAISE NOTICE 'caught: %', SQLERRM;
END $$;
SELECT * FROM pin_bench_query('broken');

-- Bad arguments
SELECT * FROM pin_bench_query(NULL);
SELECT * FROM pin_bench_query('SELECT 1');
SELECT * FROM pin_bench_query('scan', 0);
SELECT pin_bench_evict(NULL);
CREATE TEMPORARY TABLE fleeting ();
SELECT pin_bench_evict('fleeting');
SELECT pin_bench_evict('pg_class');

-- Privileges
CREATE ROLE regress_pin_bench_guest;
SET ROLE regress_pin_bench_guest;
SELECT * FROM pin_bench_query('scan');
SELECT * FROM pin_bench_query_pins('scan');
SELECT pin_bench_evict('wide');
RESET ROLE;
GRANT EXECUTE ON FUNCTION pin_bench_query, pin_bench_evict TO regress_pin_bench_guest;
SET ROLE regress_pin_bench_guest;
SELECT * FROM pin_bench_query('scan');
SELECT pin_bench_evict('wide');
RESET ROLE;

DROP OWNED BY regress_pin_bench_guest;
DROP ROLE regress_pin_bench_guest;
DROP FUNCTION look;
DROP TABLE wide, top, middle, bottom;
