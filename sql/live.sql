-- A summary that is never stale: silt -f sql/live.sql

CREATE TABLE shop (id INTEGER PRIMARY KEY, region TEXT);
CREATE TABLE sale (id BIGINT PRIMARY KEY, shop INTEGER, cents BIGINT);
INSERT INTO shop VALUES (1, 'north'), (2, 'north'), (3, 'south');
INSERT INTO sale SELECT i, i % 3 + 1, i % 1000 FROM generate_series(1, 30000) s (i);

CREATE MATERIALIZED VIEW takings WITH (live = true) AS
SELECT region, count(*) AS sales, sum(cents) AS cents, max(cents) AS largest
FROM sale JOIN shop ON shop.id = sale.shop GROUP BY region;
SELECT * FROM takings ORDER BY region;

-- A change on either side of the join shows at once, inside its transaction too.
BEGIN;
INSERT INTO sale VALUES (30001, 3, 5000);
UPDATE shop SET region = 'west' WHERE id = 2;
SELECT * FROM takings ORDER BY region;
COMMIT;

-- The view made the indexes that it needs, so one region is a lookup.
SELECT table_name, columns FROM silt.indexes WHERE live_view = 'takings';
SELECT 'south: ' || cents AS total FROM takings WHERE region = 'south';
