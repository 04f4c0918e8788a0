-- Undo a bad UPDATE, follow changes and keep an audit trail. In the shell: silt -f sql/history.sql

-- The version numbers below are those of a new database.
ALTER DATABASE SET history = '1 hour';
CREATE TABLE account (id INTEGER PRIMARY KEY, holder TEXT, balance INTEGER);
CREATE MATERIALIZED VIEW audit WITH (append_only = true) AS SELECT id, balance FROM account;
INSERT INTO account VALUES (1, 'Ines', 500), (2, 'Omar', 250), (3, 'Wen', 75);

SELECT '1. Each commit adds a version. A snapshot names one, and keeps it until it is dropped.' AS step;
CREATE SNAPSHOT opening;
SELECT name, version FROM silt.snapshots;

SELECT '2. An UPDATE that lacks its WHERE. The past joins with the present.' AS step;
UPDATE account SET balance = 0;
SELECT a.holder, was.balance AS was, a.balance
FROM account AS a JOIN account AT (VERSION => 4) AS was ON a.id = was.id ORDER BY a.id;

SELECT '3. INSERT replaces rows by key, so it puts the old ones back.' AS step;
INSERT INTO account SELECT * FROM account AT (SNAPSHOT => 'opening');
SELECT 'restored: ' || sum(balance) AS total FROM account;

SELECT '4. The change feed has every write after a version.' AS step;
DELETE FROM account WHERE id = 3;
SELECT * FROM changes('account', 4) ORDER BY _version, id;

SELECT '5. The append-only view has each balance that an account ever had.' AS step;
SELECT * FROM audit ORDER BY id, balance;
FLUSH;
SELECT view_name, rows, segments FROM silt.view_logs;

SELECT '6. Once nothing needs the past, VACUUM gives its space back.' AS step;
DROP SNAPSHOT opening;
DROP MATERIALIZED VIEW audit;
ALTER DATABASE SET history = '0';
VACUUM;
