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

COMMIT;
