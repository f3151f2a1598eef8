-- A busy machine draws a notice.
SET client_min_messages = warning;

-- Every op runs, and counts only what it can.
SELECT c.workers, c.op, c.buffers, ops_per_sec > 0 AS ran,
       model_pin_retries IS NOT NULL AS model, misses
FROM unnest('{pin, lock, lsn, lsn_atomic, mapping, snapshot, snapshot_rebuilt,
              lwlock, lwlock_exclusive, pin_model, lsn_model}'::text[]) name,
     pin_bench_contention(2, name, 'few', samples => 3) c;

-- The columns agree with each other.
SELECT workers, op, buffers, connections,
       abs(ops_per_sec - workers * 1e9 / ns_per_op) < 1 + ops_per_sec / 1000 AS rate,
       ns_low IS NULL AND ns_high IS NULL AS too_few_for_interval,
       running <= workers AS running,
       cardinality(ns_samples) BETWEEN 1 AND 5 AS samples
FROM pin_bench_contention(3, ' PIN ', 'Own', connections => 2, samples => 5);

-- A worker that shares a header with no one never retries or waits.
SELECT workers, model_pin_retries, model_release_retries, model_header_waits
FROM pin_bench_contention(2, 'lsn_model', 'own', samples => 3);
SELECT spread FROM pin_bench_contention(1, samples => 3);

-- All workers draw from one working set.
SELECT c.op, c.buffers, c.pages, c.page_order, c.pool, ops_per_sec > 0 AS ran
FROM (VALUES ('pin', 'random'), ('lock', 'zipf'), ('lsn', 'sequential'),
             ('mapping', 'random')) asked (op, page_order),
     pin_bench_contention(2, asked.op, 'many', pages => 500,
                          page_order => asked.page_order, samples => 3) c;

-- Two workers on one CPU are oversubscribed.
SELECT n, oversubscribed
FROM generate_series(1, 2) n,
     pin_bench_contention(n, samples => 1,
         cpus => ARRAY(SELECT cpu FROM pin_bench_cpus() LIMIT 1));

BEGIN READ ONLY;
SELECT workers, oversubscribed
FROM pin_bench_contention(1, cpus => '{}', samples => 1);
COMMIT;

SELECT pin_bench_contention(NULL);
SELECT pin_bench_contention(0);
SELECT pin_bench_contention(2, 'latch');
SELECT pin_bench_contention(buffers => 'warm');
SELECT pin_bench_contention(2, 'lwlock', 'many');
SELECT pin_bench_contention(pages => 100);
SELECT pin_bench_contention(connections => -1);
SELECT pin_bench_contention(cpus => '{-1}');
SELECT pin_bench_contention(cpus => '{100000}');
SELECT pin_bench_contention(cpus => '{NULL}');
SELECT pin_bench_contention(sample_us => 1);
SELECT pin_bench_contention(samples => 0);
SELECT pin_bench_contention(4096);

SELECT name, has_function_privilege('public', name::regproc, 'EXECUTE')
FROM unnest('{pin_bench_contention, pin_bench_cpus}'::text[]) name;
