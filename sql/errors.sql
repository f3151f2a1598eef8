SET pin_bench.own_pool = off;

SELECT pin_bench(NULL);
SELECT pin_bench(0);
SELECT pin_bench(-1);
SELECT pin_bench(10000000000);
SELECT pin_bench(10, pages => 9);
SELECT pin_bench(pattern => NULL);
SELECT pin_bench(pattern => 'filo');
SELECT pin_bench(layer => '');
SELECT pin_bench(shape => 'round');
SELECT pin_bench(page_order => 'hot');
SELECT pin_bench(pool => NULL);
SELECT pin_bench(pool => 'aged');
SELECT pin_bench(pool => 'aged', layer => 'local');
SELECT pin_bench(background => -1);
SELECT pin_bench(stride => 0);
SELECT pin_bench(pressure => -1);
SELECT pin_bench(seed => NULL);
SELECT pin_bench_samples(samples => 0);
SELECT pin_bench_trace(ops => 0);
SELECT pin_bench(513, layer => 'local');

-- these messages give the size of the pool, which varies
\set VERBOSITY sqlstate
SELECT pin_bench(shared_buffers / 2 + 1) FROM pin_bench_info();
SELECT pin_bench(1, background => shared_buffers / 2) FROM pin_bench_info();
SELECT pin_bench(1000000, pages => 4000000, stride => 4096);
\set VERBOSITY default

-- An interrupted run leaks nothing, or the commit would warn.
CREATE FUNCTION interrupted(layer text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pin_bench(200, 'random', layer, pages => 400, background => 5,
                      ops => 1000000, samples => 100000);
    RETURN 'finished';
EXCEPTION WHEN query_canceled THEN
    RETURN 'cancelled';
END $$;
BEGIN;
SET LOCAL statement_timeout = '200ms';
SELECT interrupted('read');
SELECT interrupted('repin');
SELECT interrupted('resowner');
SELECT interrupted('local');
SET LOCAL statement_timeout = 0;
SELECT pins FROM pin_bench(5, pages => 5);
COMMIT;
DROP FUNCTION interrupted;
