//! A shop's tables, with the indexes that Django would give them and rows in all of Silt's layers.

use fastrand::Rng;

use crate::Result;
use crate::application::engines::{Engine, Row, printed};
use crate::application::measure::Pair;
use crate::application::{Scale, letters, row, timestamp};
use crate::report::agree;

const STATUSES: [&str; 5] = ["new", "paid", "shipped", "returned", "cancelled"];
const LINES_PER_ORDER: i64 = 4;

const CUSTOMER: &str = "id BIGINT PRIMARY KEY, name TEXT NOT NULL, email VARCHAR(254) NOT NULL, \
                        city TEXT NOT NULL, is_active BOOLEAN NOT NULL, visits INTEGER NOT NULL";
const PRODUCT: &str = "id BIGINT PRIMARY KEY, name TEXT NOT NULL, price BIGINT NOT NULL";
const ORDER: &str = "id BIGINT PRIMARY KEY, customer_id BIGINT NOT NULL, referrer_id BIGINT, \
                     status VARCHAR(16) NOT NULL, placed_at TIMESTAMP NOT NULL, \
                     total BIGINT NOT NULL, note TEXT NOT NULL";
const LINE: &str = "id BIGINT PRIMARY KEY, order_id BIGINT NOT NULL, product_id BIGINT NOT NULL, \
                    quantity INTEGER NOT NULL, price BIGINT NOT NULL";
const JOB: &str = "id BIGINT PRIMARY KEY, payload TEXT NOT NULL";

const INDEXES: &str = "CREATE UNIQUE INDEX customer_email ON shop_customer (email);
    CREATE INDEX customer_name ON shop_customer (name);
    CREATE INDEX order_customer ON shop_order (customer_id, placed_at);
    CREATE INDEX order_placed ON shop_order (placed_at, id);
    CREATE INDEX line_order ON shop_line (order_id)";

/// The sizes of the tables, and a source of values that are in them.
pub struct Shop {
    pub orders: i64,
    customers: i64,
    products: i64,
    pub random: Rng,
}

impl Shop {
    pub fn load(pair: &Pair, scale: Scale) -> Result<Self> {
        let new = || Self {
            orders: scale.of(500_000),
            customers: scale.of(50_000),
            products: scale.of(10_000),
            random: Rng::with_seed(0),
        };
        for engine in pair.engines() {
            new().fill(engine)?;
        }
        let shop = Self { random: Rng::with_seed(1), ..new() };
        spread_over_layers(pair)?;
        pair.engines().into_iter().try_for_each(|engine| shop.warm(engine))?;
        Ok(shop)
    }

    fn fill(&mut self, engine: &dyn Engine) -> Result<()> {
        let Self { orders, customers, products, .. } = *self;
        let customer =
            |id: i64| row![id, self.word(10), email(id), self.word(8), i64::from(id % 10 > 0), 0];
        engine.load("shop_customer", CUSTOMER, &mut (1..=customers).map(customer))?;
        let product = |id: i64| row![id, self.word(20), self.price()];
        engine.load("shop_product", PRODUCT, &mut (1..=products).map(product))?;
        let order = |id: i64| [row![id], self.order_fields(id)].concat();
        engine.load("shop_order", ORDER, &mut (1..=orders).map(order))?;
        let line = |id: i64| [row![id], self.line_fields((id - 1) / LINES_PER_ORDER + 1)].concat();
        engine.load("shop_line", LINE, &mut (1..=orders * LINES_PER_ORDER).map(line))?;
        engine.load("shop_job", JOB, &mut (1..=orders / 10).map(|id| row![id, self.word(30)]))?;
        engine.script(INDEXES)?;
        engine.settle()
    }

    /// Reads rows from all over each table and index, which fills the cache.
    fn warm(&self, engine: &dyn Engine) -> Result<()> {
        let by_number: fn(i64) -> Row = |id| row![id];
        for (table, column, count, value) in [
            ("shop_customer", "id", self.customers, by_number),
            ("shop_customer", "email", self.customers, |id| row![email(id)]),
            ("shop_product", "id", self.products, by_number),
            ("shop_order", "customer_id", self.customers, by_number),
            ("shop_order", "placed_at", self.orders, |id| row![placed_at(id)]),
            ("shop_line", "order_id", self.orders, by_number),
        ] {
            let mut read = engine.prepare(&format!("SELECT * FROM {table} WHERE {column} = $1"))?;
            for id in (1..=count).step_by(16) {
                read(&value(id))?;
            }
        }
        Ok(())
    }

    pub fn customer(&mut self) -> i64 {
        self.random.i64(1..=self.customers)
    }

    pub fn order(&mut self) -> i64 {
        self.random.i64(1..=self.orders)
    }

    pub fn line(&mut self) -> i64 {
        self.random.i64(1..=self.orders * LINES_PER_ORDER)
    }

    pub fn status(&mut self) -> &'static str {
        STATUSES[self.random.usize(..STATUSES.len())]
    }

    pub fn price(&mut self) -> i64 {
        self.random.i64(100..50_000)
    }

    pub fn word(&mut self, length: usize) -> String {
        letters(length, &mut self.random)
    }

    /// The columns of an order after its key.
    pub fn order_fields(&mut self, id: i64) -> Row {
        let referrer = self.random.bool().then(|| self.customer());
        row![self.customer(), referrer, self.status(), placed_at(id), self.price(), self.word(30)]
    }

    /// The columns of a line after its key.
    pub fn line_fields(&mut self, order: i64) -> Row {
        row![order, self.random.i64(1..=self.products), self.random.i64(1..10), self.price()]
    }
}

pub fn email(customer: i64) -> String {
    format!("{:x}@example.com", (customer as u32).wrapping_mul(0x9E37_79B9))
}

/// Three orders share each time, so that a page's key needs both the time and the order's number.
pub fn placed_at(order: i64) -> String {
    timestamp(order / 3 * 10)
}

/// Changes rows of every table for each of two generations and the memtable.
fn spread_over_layers(pair: &Pair) -> Result<()> {
    pair.silt.script("ALTER DATABASE SET auto_compact = false")?;
    for (layer, every) in [47, 97, 499].into_iter().enumerate() {
        if layer > 0 {
            pair.silt.script("FLUSH")?;
        }
        pair.script(&format!(
            "UPDATE shop_customer SET visits = visits + 1 WHERE id % {every} = 1;
             UPDATE shop_product SET price = price + 1 WHERE id % {every} = 1;
             UPDATE shop_order SET status = 'paid', customer_id = customer_id / 2 * 2 - 1
                 WHERE id % {every} = 1 AND customer_id > 1;
             UPDATE shop_line SET quantity = quantity + 1 WHERE id % {every} = 1;
             DELETE FROM shop_line WHERE id % ({every} * 4) = 2;
             UPDATE shop_job SET payload = 'retry' WHERE id % {every} = 1"
        ))?;
    }
    // At a large scale, the changes above are bulk writes, which skip the memtable.
    pair.script(
        "UPDATE shop_order SET status = 'paid' WHERE id = 1;
         UPDATE shop_line SET quantity = quantity + 1 WHERE id = 1",
    )?;
    let layered = "SELECT table_name FROM silt.layers GROUP BY 1 HAVING count(DISTINCT kind) = 3";
    agree("the tables with all kinds of layer", printed(&pair.silt.text(layered)?).len(), 5)
}
