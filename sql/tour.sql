-- A row's way through Silt's layers. In the shell: silt -f sql/tour.sql

-- Nothing is to move unless the tour says so.
SET auto_compact = false;

CREATE TABLE stock (id INTEGER PRIMARY KEY, item TEXT NOT NULL, qty INTEGER DEFAULT 0);
CREATE VIEW layers AS SELECT kind, generation, rows, dead_rows FROM silt.layers;

SELECT '1. A write goes to the log and to the memtable.' AS step;
INSERT INTO stock VALUES (1, 'bolt', 100), (2, 'nut', 250), (3, 'washer', 75);
SELECT * FROM layers;

SELECT '2. A flush turns the memtable into a generation: a sorted Parquet file.' AS step;
FLUSH;
SELECT * FROM layers;

SELECT '3. A merge moves generations into the base.' AS step;
COMPACT;
SELECT * FROM layers;

SELECT '4. INSERT on an existing key replaces the row. The old one stays in its file, dead.' AS step;
INSERT INTO stock VALUES (1, 'bolt', 90);
FLUSH;
SELECT * FROM layers;

SELECT '5. A delete is a write too: a tombstone.' AS step;
DELETE FROM stock WHERE id = 2;
INSERT INTO stock (id, item) VALUES (4, 'rivet');
SELECT * FROM layers;

SELECT '6. A query reads all layers as one table, and skips the dead rows.' AS step;
SELECT * FROM stock ORDER BY id;
-- So few rows are read through a cursor. Many would be scanned in batches, as the second plan shows.
EXPLAIN SELECT item FROM stock WHERE id > 1;
SET short_path = false;
EXPLAIN ANALYZE SELECT item FROM stock;
RESET short_path;

SELECT '7. Columns are matched by id, so changing them rewrites no file.' AS step;
ALTER TABLE stock RENAME qty TO on_hand, ADD COLUMN bin TEXT DEFAULT 'A1';
SELECT * FROM stock ORDER BY id;

SELECT '8. The next merge drops dead rows and tombstones.' AS step;
COMPACT;
SELECT * FROM layers;
