-- sqlite3 :memory: '.read sqlite-source.sql' .dump > sqlite-dump.sql

CREATE TABLE [Order Lines] (
  [Order Id] INTEGER NOT NULL REFERENCES [order] ON DELETE CASCADE,
  [it's; a "line"] TINYINT,
  sku REFERENCES `stock-item` (sku),
  price NUMERIC(10,2) CHECK (price >= 0),
  PRIMARY KEY ([Order Id], [it's; a "line"])
) WITHOUT ROWID;
CREATE TABLE "order" (
  "id" INTEGER,
  'placed at' DATETIME DEFAULT CURRENT_TIMESTAMP,
  due DATE,
  paid BOOLEAN NOT NULL DEFAULT 0 CHECK (paid IN (0, 1)),
  note VARCHAR(5) DEFAULT "none", -- a comment; with [brackets
  follows INT,
  PRIMARY KEY ("id" AUTOINCREMENT),
  FOREIGN KEY (follows) REFERENCES "order" (id) ON DELETE SET NULL
);
CREATE TABLE `stock-item` (
  id INTEGER PRIMARY KEY ASC, sku UNSIGNED BIG INT, key NATIVE CHARACTER(70), weight REAL, photo BLOB,
  anything
);
CREATE TABLE readings (at TEXT, value REAL) STRICT;

INSERT INTO `stock-item` VALUES
  (1, 9223372036854775807, 'Zoë''s ]', 0.1, X'00ff10', 'text'),
  (2, -9223372036854775808, '', 1.7976931348623157e308, X'', 12),
  (3, 7, NULL, -1e999, NULL, 0.99),
  (4, 8, '日本語', 1.0 / 3, NULL, NULL);
INSERT INTO "order" VALUES
  (1, '2024-03-04 10:11:12.345', '2024-04-01', 1, 'two' || char(13, 10) || 'lines;' || char(10) || '.quit', 2),
  (2, '1969-12-31 23:59:59.999', NULL, 0, 'a \n that is no line end' || char(10), NULL),
  (40, NULL, NULL, 0, NULL, NULL);
DELETE FROM "order" WHERE id = 40;
INSERT INTO [Order Lines] VALUES (1, 300, 7, 0.1 + 0.2), (1, 2, 8, 19.99), (2, 1, NULL, 1234567.5);
INSERT INTO readings VALUES ('a', 2.5e-10), ('a', 2.5e-10), (NULL, 1e999);

CREATE UNIQUE INDEX [by sku] ON `stock-item` (sku DESC);
CREATE INDEX by_due ON "order" (due, paid);
CREATE VIEW big_orders AS SELECT id FROM [paid totals] WHERE total > 10;
CREATE VIEW [paid totals] AS
  SELECT o.id, sum(price) AS total FROM "order" o JOIN [Order Lines] l ON l.[Order Id] = o.id
  WHERE o.paid = 1 GROUP BY o.id;
ANALYZE;
