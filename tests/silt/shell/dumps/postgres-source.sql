-- psql -f postgres-source.sql shop && pg_dump shop > postgres-dump.sql

CREATE TABLE "Customer List" (
  id SERIAL PRIMARY KEY,
  "it's; a ""name""" VARCHAR(40) NOT NULL UNIQUE,
  "[vip]" BOOLEAN DEFAULT false,
  referrer INTEGER REFERENCES "Customer List" ON DELETE SET NULL,
  country CHAR(2) DEFAULT 'DE' CHECK (country <> ''),
  tags TEXT[] DEFAULT '{}',
  token UUID,
  profile JSONB
);
CREATE TABLE "order" (
  id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  customer INTEGER NOT NULL REFERENCES "Customer List" ON UPDATE CASCADE DEFERRABLE INITIALLY DEFERRED,
  state VARCHAR(10) DEFAULT 'new' CHECK (state IN ('new', 'paid')),
  placed TIMESTAMP(3) DEFAULT now(),
  shipped TIMESTAMPTZ,
  due DATE DEFAULT CURRENT_DATE + 30,
  slot TIME,
  wait INTERVAL,
  note TEXT
);
CREATE TABLE lines (
  "order" BIGINT REFERENCES "order" ON DELETE CASCADE,
  line SMALLINT,
  price NUMERIC(10,2) CHECK (price >= 0),
  float_price DOUBLE PRECISION,
  weight REAL,
  photo BYTEA,
  sizes INTEGER[],
  PRIMARY KEY ("order", line)
);
CREATE TABLE log (entry TEXT);
CREATE SEQUENCE tickets START 100 INCREMENT 5;

INSERT INTO "Customer List" VALUES
  (DEFAULT, 'Zoë', true, 2, 'AT', ARRAY['a b', NULL, 'q"\', ''], 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a": [1, "x\n"]}'),
  (DEFAULT, '日本語', NULL, NULL, DEFAULT, DEFAULT, NULL, 'null'),
  (DEFAULT, 'gone', NULL, NULL, NULL, NULL, NULL, NULL);
DELETE FROM "Customer List" WHERE id = 3;
INSERT INTO "order" VALUES
  (DEFAULT, 1, 'paid', '2024-03-04 10:11:12.345', '2024-06-01 12:00:00.000001+05:30', '2024-02-29',
   '23:59:59.5', '1 year 2 mons -3 days 04:05:06.7', E'two\r\nlines;\n\\.\n.quit\ttab \\N'),
  (DEFAULT, 2, 'new', '1969-12-31 23:59:59.999', NULL, NULL, NULL, NULL, '');
INSERT INTO lines VALUES
  (1, 1, 19.99, 0.1::float8 + 0.2, 0.1, '\x00ff5c', '{1,NULL}'),
  (1, 2, 0, 'NaN', '-Infinity', '', '{}'),
  (2, 1, NULL, 1e300, NULL, NULL, NULL);
INSERT INTO log VALUES ('twice'), ('twice'), (''), (NULL), (' ');
SELECT nextval('tickets');

CREATE INDEX by_due ON "order" (due DESC, state);
CREATE UNIQUE INDEX by_token ON "Customer List" (token);
CREATE VIEW totals AS
  SELECT o.id, sum(price) AS total, count(*) FILTER (WHERE weight > 0) AS weighed
  FROM "order" o LEFT JOIN lines ON lines."order" = o.id
  WHERE state IN ('new', 'paid') AND note NOT LIKE 'x%' AND extract(year FROM placed) > 1900
  GROUP BY o.id;
CREATE VIEW big_orders AS SELECT id FROM totals WHERE total > 10;
COMMENT ON TABLE lines IS 'What was ordered; one row each';
GRANT SELECT ON lines TO PUBLIC;
