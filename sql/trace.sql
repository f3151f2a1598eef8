SELECT event, action, page, held FROM pin_bench_trace(3, 'fifo', pages => 5, ops => 4);
SELECT event, action, page, held FROM pin_bench_trace(3, 'lifo', pages => 5, ops => 4);
SELECT event, action, page, held FROM pin_bench_trace(3, 'fifo', shape => 'batch', ops => 1);
SELECT event, action, page, held FROM pin_bench_trace(3, 'lifo', shape => 'batch', ops => 1);

-- a seed gives the same order on every version
SELECT seed, array_agg(page ORDER BY event) AS released
FROM generate_series(1, 2) seed, pin_bench_trace(5, 'random', seed => seed, ops => 10)
WHERE action = 'release' GROUP BY 1 ORDER BY 1;

SELECT page_order, array_agg(page ORDER BY event) AS pinned
FROM unnest('{sequential,random,zipf}'::text[]) page_order,
     pin_bench_trace(1, pages => 100, ops => 10, page_order => page_order)
WHERE action = 'pin' GROUP BY 1 ORDER BY 1;

-- the buffers that each layer really holds, with 2 more in the background
SELECT layer, min(held), max(held)
FROM unnest('{read,recent,repin,resowner,refcount,mapping,lock,local,descriptor,empty}'::text[]) layer,
     pin_bench_trace(100, 'random', layer, background => 2, ops => 500)
WHERE event > 100 GROUP BY 1 ORDER BY 1;

SELECT count(DISTINCT buffer) AS buffers, count(DISTINCT buffer % 16) AS residues
FROM pin_bench_trace(10, pages => 50, stride => 16, ops => 100);
