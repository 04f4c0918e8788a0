BEGIN IMMEDIATE;

CREATE TABLE IF NOT EXISTS product (
    id    INTEGER PRIMARY KEY,
    name  TEXT NOT NULL,
    price DECIMAL(10,2) NOT NULL,
    stock INTEGER NOT NULL CHECK (stock >= 0)
);

CREATE TABLE IF NOT EXISTS orders (
    id       BIGSERIAL PRIMARY KEY,
    product  INTEGER NOT NULL REFERENCES product,
    quantity INTEGER NOT NULL CHECK (quantity > 0),
    price    DECIMAL(10,2) NOT NULL,
    placed   TIMESTAMPTZ NOT NULL DEFAULT now()
);

INSERT INTO product VALUES
    (1, 'Trowel', 8.50, 1000000),
    (2, 'Sieve', 21.00, 1000000),
    (3, 'Bucket', 4.95, 1000000)
ON CONFLICT DO NOTHING;

-- Each order's commit updates this, so the report reads one row for each product.
CREATE MATERIALIZED VIEW IF NOT EXISTS sales WITH (live = true) AS
SELECT p.id, count(o.id) AS orders, coalesce(sum(o.quantity), 0) AS sold,
       coalesce(sum(o.quantity * o.price), 0) AS revenue
FROM product p LEFT JOIN orders o ON o.product = p.id GROUP BY p.id;

COMMIT;
