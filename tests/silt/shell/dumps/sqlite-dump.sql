PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE [Order Lines] (
  [Order Id] INTEGER NOT NULL REFERENCES [order] ON DELETE CASCADE,
  [it's; a "line"] TINYINT,
  sku REFERENCES `stock-item` (sku),
  price NUMERIC(10,2) CHECK (price >= 0),
  PRIMARY KEY ([Order Id], [it's; a "line"])
) WITHOUT ROWID;
INSERT INTO "Order Lines" VALUES(1,2,8,19.989999999999998436);
INSERT INTO "Order Lines" VALUES(1,300,7,0.3000000000000000444);
INSERT INTO "Order Lines" VALUES(2,1,NULL,1234567.4999999999999);
CREATE TABLE IF NOT EXISTS "order" (
  "id" INTEGER,
  'placed at' DATETIME DEFAULT CURRENT_TIMESTAMP,
  due DATE,
  paid BOOLEAN NOT NULL DEFAULT 0 CHECK (paid IN (0, 1)),
  note VARCHAR(5) DEFAULT "none", -- a comment; with [brackets
  follows INT,
  PRIMARY KEY ("id" AUTOINCREMENT),
  FOREIGN KEY (follows) REFERENCES "order" (id) ON DELETE SET NULL
);
INSERT INTO "order" VALUES(1,'2024-03-04 10:11:12.345','2024-04-01',1,replace(replace('two\r\nlines;\n.quit','\r',char(13)),'\n',char(10)),2);
INSERT INTO "order" VALUES(2,'1969-12-31 23:59:59.999',NULL,0,replace('a \n that is no line end\012','\012',char(10)),NULL);
CREATE TABLE `stock-item` (
  id INTEGER PRIMARY KEY ASC, sku UNSIGNED BIG INT, key NATIVE CHARACTER(70), weight REAL, photo BLOB,
  anything
);
INSERT INTO "stock-item" VALUES(1,9223372036854775807,'Zoë''s ]',0.10000000000000000555,X'00ff10','text');
INSERT INTO "stock-item" VALUES(2,-9223372036854775808,'',1.7976931348623156223e+308,X'',12);
INSERT INTO "stock-item" VALUES(3,7,NULL,-1e999,NULL,0.98999999999999999111);
INSERT INTO "stock-item" VALUES(4,8,'日本語',0.33333333333333331482,NULL,NULL);
CREATE TABLE readings (at TEXT, value REAL) STRICT;
INSERT INTO readings VALUES('a',2.5000000000000001556e-10);
INSERT INTO readings VALUES('a',2.5000000000000001556e-10);
INSERT INTO readings VALUES(NULL,1e999);
ANALYZE sqlite_schema;
INSERT INTO sqlite_stat1 VALUES('readings',NULL,'3');
INSERT INTO sqlite_stat1 VALUES('stock-item','by sku','4 1');
INSERT INTO sqlite_stat1 VALUES('order','by_due','2 1 1');
INSERT INTO sqlite_stat1 VALUES('Order Lines','Order Lines','3 2 1');
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('order',40);
CREATE UNIQUE INDEX [by sku] ON `stock-item` (sku DESC);
CREATE INDEX by_due ON "order" (due, paid);
CREATE VIEW big_orders AS SELECT id FROM [paid totals] WHERE total > 10;
CREATE VIEW [paid totals] AS
  SELECT o.id, sum(price) AS total FROM "order" o JOIN [Order Lines] l ON l.[Order Id] = o.id
  WHERE o.paid = 1 GROUP BY o.id;
COMMIT;
