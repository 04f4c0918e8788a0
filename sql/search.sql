-- Search by words, by vectors and by both. In the shell: silt -f sql/search.sql

-- A taste is how sweet, how salty and how hot a dish is.
CREATE TABLE recipe (id INTEGER PRIMARY KEY, title TEXT, steps TEXT, taste FLOAT[3]);
CREATE INDEX recipe_words ON recipe USING fts (steps) WITH (stemmer = 'english');
CREATE INDEX recipe_taste ON recipe USING hnsw (taste) WITH (metric = 'l2');

INSERT INTO recipe VALUES
    (1, 'Apple crumble', 'Slice the apples, add brown sugar and bake.', ARRAY[0.9, 0.1, 0.0]),
    (2, 'Onion soup', 'Brown the onions slowly, then simmer the onions in stock.', ARRAY[0.3, 0.6, 0.1]),
    (3, 'Bean chilli', 'Fry an onion, add beans and chillies, and simmer.', ARRAY[0.1, 0.5, 0.9]),
    (4, 'Soda bread', 'Mix flour, salt and buttermilk, and bake.', ARRAY[0.1, 0.4, 0.0]);
COMPACT;

SELECT '1. matches() wants every word, and bm25() ranks. The stemmer joins onion and onions.' AS step;
SELECT title, round(bm25(steps, 'onion simmer'), 2) AS score
FROM recipe WHERE matches(steps, 'onion simmer') ORDER BY score DESC;

SELECT '2. A phrase goes in double quotes, and OR gives a choice.' AS step;
SELECT title FROM recipe WHERE matches(steps, '"brown sugar" OR flour') ORDER BY id;

SELECT '3. A row is found as soon as it is committed, and a deleted one never again.' AS step;
INSERT INTO recipe VALUES (5, 'Leek pie', 'Soften the leeks, cover with pastry and bake.', ARRAY[0.2, 0.6, 0.1]);
DELETE FROM recipe WHERE id = 4;
SELECT title FROM recipe WHERE matches(steps, 'baking') ORDER BY id;

SELECT '4. The nearest vectors.' AS step;
SELECT title FROM recipe ORDER BY l2_distance(taste, ARRAY[0.0, 0.5, 1.0]) LIMIT 2;

SELECT '5. Both: the most savoury dish among the baked ones.' AS step;
SELECT title FROM recipe WHERE matches(steps, 'bake')
ORDER BY l2_distance(taste, ARRAY[0.0, 1.0, 0.0]) LIMIT 1;

SELECT '6. Which layers use the index, and how far each index has caught up.' AS step;
EXPLAIN SELECT title FROM recipe WHERE matches(steps, 'bake');
SELECT index_name, kind, files, files_indexed FROM silt.indexes;
