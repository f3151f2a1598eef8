-- Every design, with every kind of key, pattern and shape, either side of its
-- array and of its first growth.  A run checks its table's count of entries.
SELECT count(*) = 72 * (SELECT count(*) FROM pin_bench_refcount_designs()) AS all_ran,
       bool_and(r.design = d.design AND r.pins = n AND r.keys = k) AS described,
       bool_and(ns_low <= ns_per_op AND ns_per_op <= ns_high) AS ordered,
       bool_and(bytes >= n * entry_bytes) AS bytes_hold_entries,
       bool_and(probes_mean BETWEEN 1 AND probes_max) AS probes
FROM pin_bench_refcount_designs() d,
     unnest('{1,9,300}'::int[]) n,
     unnest('{fifo,lifo,random}'::text[]) p,
     unnest('{dense,strided,scattered,real}'::text[]) k,
     unnest('{window,batch}'::text[]) s,
     pin_bench_refcount(d.design, n, p, k, s, pages => n + 50, ops => 200, samples => 7) r;

SELECT design, pins, pattern, keys, shape, pages FROM pin_bench_refcount();
SELECT design, pattern, keys FROM pin_bench_refcount(' No-Array ', 1, 'FIFO', 'Strided');
SELECT sample, ops FROM pin_bench_refcount_samples('pg18', 30, shape => 'batch', ops => 100, samples => 2);

-- The published entry sizes.  pg18's depends on the server.
SELECT * FROM pin_bench_refcount_designs()
WHERE design IN ('cached', 'isolated', 'simplehash', 'compact', 'no-array', 'pg19');

-- The first 25 primes in 32 slots: 8 are displaced, each by one slot.
SELECT count(*), bool_and(home = key % 32) AS unmixed, max(slots) AS slots,
       count(*) FILTER (WHERE slot <> home) AS displaced, max(probes) AS probes
FROM pin_bench_refcount_layout();

-- A run wraps around the end of the table.
SELECT * FROM pin_bench_refcount_layout('no-array', '{7,15,23}', 8);

-- The clock spills the oldest entries.
SELECT key, part FROM pin_bench_refcount_layout('pg18', '{1,2,3,4,5,6,7,8,9,10}');
SELECT count(*) FROM pin_bench_refcount_layout('ours', '{}');

-- In a chained table, each bucket's keys take 1, 2, ... probes past the array.
SELECT bool_and(probes = 8 + nth) AS chains, max(nth) > 1 AS some_collide
FROM (SELECT probes, row_number() OVER (PARTITION BY slot ORDER BY probes) AS nth
      FROM pin_bench_refcount_layout('cached', array(SELECT generate_series(1, 500)))
      WHERE part = 'table') chained;

-- Strides make unmixed keys collide, and not ours.
SELECT design, probes_mean > 2 AS collide
FROM unnest('{no-array,ours}'::text[]) d,
     pin_bench_refcount(d, 1000, keys => 'strided', stride => 256, samples => 1);

-- Ours takes at most 4 kB at rest, and then memory in proportion to the pins.
SELECT pins, bytes <= greatest(4096, 256 * pins) AS small, probes_mean < 1.2 AS sparse
FROM unnest('{1,32,1000,100000}'::int[]) n,
     pin_bench_refcount('ours', n, keys => 'scattered', samples => 1);

-- Errors.
SELECT pin_bench_refcount(pins => 0);
SELECT pin_bench_refcount(pins => 100001);
SELECT pin_bench_refcount(keys => 'sparse');
SELECT pin_bench_refcount(pages => 99);
SELECT pin_bench_refcount(stride => NULL);
SELECT pin_bench_refcount_layout(keys => '{1,1}');
SELECT pin_bench_refcount_layout(keys => '{0}');
SELECT pin_bench_refcount_layout(keys => '{1,NULL}');
SELECT pin_bench_refcount_layout(keys => NULL);
SELECT pin_bench_refcount_layout(keys => array(SELECT generate_series(1, 5000)));
SELECT pin_bench_refcount_layout(slots => 0);
-- Without hints, which would change with the list of designs and the pool.
\set VERBOSITY sqlstate
SELECT pin_bench_refcount('btree');
SELECT pin_bench_refcount(NULL);
SELECT pin_bench_refcount(pins => 10000, keys => 'real', pages => 400000);

-- A cancelled run leaves the design fit for the next.
SET statement_timeout = '50ms';
SELECT pin_bench_refcount('ours', 1000, ops => 1000000, samples => 100000);
RESET statement_timeout;
SELECT pins, probes_max FROM pin_bench_refcount('ours', 1);

SELECT count(*) FILTER (WHERE has_function_privilege('public', oid, 'EXECUTE')) AS public,
       count(*) AS functions
FROM pg_proc WHERE proname LIKE 'pin\_bench\_refcount%';
