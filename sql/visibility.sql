-- A busy machine draws a notice.
SET client_min_messages = warning;

-- Without hint bits, each test that asks the commit log asks about xmin and
-- xmax.  None of this needs a transaction ID.
BEGIN READ ONLY;
SELECT workers, test, hints, lookups_per_tuple, ops_per_sec > 0 AS ran
FROM (VALUES (1, 'Vacuum', 'unset'), (2, 'surely_dead', 'unset'),
             (2, 'vacuum', ' SET')) path (n, t, h),
     pin_bench_visibility(n, t, h, sample_us => 5000);
SELECT pg_current_xact_id_if_assigned();
COMMIT;

SELECT lookups_per_tuple
FROM pin_bench_visibility(count_lookups => false, samples => 1);

SELECT pin_bench_visibility(0);
SELECT pin_bench_visibility(test => 'dead');
SELECT pin_bench_visibility(hints => NULL);
SELECT pin_bench_visibility(count_lookups => NULL);

SELECT has_function_privilege('public', 'pin_bench_visibility'::regproc,
                              'EXECUTE');
