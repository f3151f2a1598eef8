SET pin_bench.own_pool = off;

-- Times vary, so these tests assert what was measured and how it is summed up.
SELECT pins, pattern, layer, shape, pages, page_order, pool, hit_ratio, backend,
       0 < ns_low AND ns_low <= ns_per_op AND ns_per_op <= ns_high AS ordered
FROM pin_bench();

-- every layer, pattern and shape
SELECT b.layer, count(*), min(b.pages) AS pages, bool_and(b.ns_per_op > 0) AS timed
FROM unnest('{read,recent,repin,resowner,refcount,mapping,lock,local,descriptor,empty}'::text[]) l,
     unnest('{fifo,lifo,random}'::text[]) p,
     unnest('{window,batch}'::text[]) s,
     pin_bench(70, p, l, s, pages => 200, background => 3, samples => 2) b
GROUP BY 1 ORDER BY 1;

-- five samples are too few for a 95% interval
SELECT ns_per_op > 0 AS timed, ns_low, ns_high FROM pin_bench(samples => 5);

-- names as people type them
SELECT pattern, layer, shape FROM pin_bench(1, 'FIFO', ' Read ', 'Batch', 1);

-- a sample is a whole number of batches
SELECT sample, ops FROM pin_bench_samples(7, ops => 10, samples => 2);
SELECT sample, ops FROM pin_bench_samples(7, shape => 'batch', ops => 10, samples => 2);

-- so is one that is timed in slices
SELECT sample, ops, ns_per_op > 0 AS timed
FROM pin_bench_samples(700, shape => 'batch', pages => 700, ops => 256, samples => 3);

-- the default working set shrinks to half the pool
SELECT b.pages = i.shared_buffers / 2 AS half
FROM pin_bench_info() i, pin_bench(i.shared_buffers / 2 - 1, layer => 'empty') b;
SELECT pages FROM pin_bench(layer => 'local');

SELECT ns_per_op > 0 AS timed FROM pin_bench(pressure => 4096, ops => 10);

-- no write, and nothing left locked
BEGIN READ ONLY;
SELECT pins FROM pin_bench(3, pages => 5);
SELECT pins FROM pin_bench(3, layer => 'local');
SELECT pg_current_xact_id_if_assigned() IS NULL AS no_xid;
SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();
COMMIT;

SELECT version = current_setting('server_version') AS version,
       assertions = current_setting('debug_assertions')::bool AS assertions,
       checksums = current_setting('data_checksums')::bool AS checksums,
       shared_buffers = (SELECT setting::int FROM pg_settings
                         WHERE name = 'shared_buffers') AS pool,
       strpos(version(), compiler) > 0 AS compiler,
       cflags = (SELECT setting FROM pg_config WHERE name = 'CFLAGS') AS cflags,
       clock LIKE 'CLOCK_MONOTONIC%' AS clock,
       clock_ns > 0 AS clock_ns
FROM pin_bench_info();
