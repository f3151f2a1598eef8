CREATE EXTENSION test_buffer_hint;
CREATE TABLE hinted (i int) WITH (autovacuum_enabled = off);
INSERT INTO hinted SELECT generate_series(1, 2000);

-- A buffer that now holds another page is pinned, but is not returned.
DO $$ BEGIN PERFORM read_in_race('hinted', reuse => true); END $$;

-- A buffer that is no longer valid is not even pinned.
DO $$ BEGIN PERFORM read_in_race('hinted', reuse => false); END $$;

-- A failed read leaves a buffer with the right tag.  That is no hit.
\set VERBOSITY sqlstate
SELECT read_block('hinted', 1000);
SELECT read_block('hinted', 1000);

-- This would fail, or wait for ever, if a pin had been left behind.
DROP TABLE hinted;
