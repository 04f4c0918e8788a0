//! The nine tables, and their first rows.

use fastrand::Rng;
use siltdb::params;

use crate::Result;
use crate::application::engines::Engine;
use crate::application::{Scale, letters, row, timestamp};

pub const WAREHOUSES: i64 = 4;
pub const DISTRICTS: i64 = 10;

const WAREHOUSE: &str =
    "w_id BIGINT PRIMARY KEY, w_name TEXT, w_address TEXT, w_tax INTEGER, w_ytd BIGINT";
const DISTRICT: &str = "d_w_id INTEGER, d_id INTEGER, d_name TEXT, d_address TEXT, d_tax INTEGER, \
    d_ytd BIGINT, d_next_o_id INTEGER, PRIMARY KEY (d_w_id, d_id)";
const CUSTOMER: &str = "c_w_id INTEGER, c_d_id INTEGER, c_id INTEGER, c_first TEXT, c_last TEXT, \
    c_address TEXT, c_since TIMESTAMP, c_credit TEXT, c_credit_lim BIGINT, c_discount INTEGER, \
    c_balance BIGINT, c_ytd_payment BIGINT, c_payment_cnt INTEGER, c_delivery_cnt INTEGER, \
    c_data TEXT, PRIMARY KEY (c_w_id, c_d_id, c_id)";
const HISTORY: &str = "h_c_w_id INTEGER, h_c_d_id INTEGER, h_c_id INTEGER, h_w_id INTEGER, \
    h_d_id INTEGER, h_date TIMESTAMP, h_amount BIGINT, h_data TEXT";
const ORDERS: &str = "o_w_id INTEGER, o_d_id INTEGER, o_id INTEGER, o_c_id INTEGER, \
    o_entry_d TIMESTAMP, o_carrier_id INTEGER, o_ol_cnt INTEGER, o_all_local INTEGER, \
    PRIMARY KEY (o_w_id, o_d_id, o_id)";
const NEW_ORDER: &str = "no_w_id INTEGER, no_d_id INTEGER, no_o_id INTEGER, \
    PRIMARY KEY (no_w_id, no_d_id, no_o_id)";
const ORDER_LINE: &str = "ol_w_id INTEGER, ol_d_id INTEGER, ol_o_id INTEGER, ol_number INTEGER, \
    ol_i_id INTEGER, ol_supply_w_id INTEGER, ol_delivery_d TIMESTAMP, ol_quantity INTEGER, \
    ol_amount BIGINT, ol_dist_info TEXT, PRIMARY KEY (ol_w_id, ol_d_id, ol_o_id, ol_number)";
const ITEM: &str =
    "i_id BIGINT PRIMARY KEY, i_im_id INTEGER, i_name TEXT, i_price BIGINT, i_data TEXT";
const STOCK: &str = "s_w_id INTEGER, s_i_id INTEGER, s_quantity INTEGER, s_ytd INTEGER, \
    s_order_cnt INTEGER, s_remote_cnt INTEGER, s_data TEXT, s_dist_01 TEXT, s_dist_02 TEXT, \
    s_dist_03 TEXT, s_dist_04 TEXT, s_dist_05 TEXT, s_dist_06 TEXT, s_dist_07 TEXT, \
    s_dist_08 TEXT, s_dist_09 TEXT, s_dist_10 TEXT, PRIMARY KEY (s_w_id, s_i_id)";

const INDEXES: &str = "CREATE INDEX customer_name ON customer (c_w_id, c_d_id, c_last, c_first);
    CREATE INDEX orders_customer ON orders (o_w_id, o_d_id, o_c_id, o_id)";

#[derive(Clone, Copy)]
pub struct Size {
    pub items: i64,
    /// In each district. Each starts with one order.
    pub customers: i64,
}

impl Size {
    pub fn new(scale: Scale) -> Self {
        Self { items: scale.of(100_000), customers: scale.of(3_000) }
    }

    /// How many last names there are. Every district has a customer of each.
    pub fn names(self) -> i64 {
        (self.customers / 3).min(1000)
    }

    /// Orders after this one start undelivered.
    fn last_delivered(self) -> i64 {
        self.customers * 7 / 10
    }

    /// The warehouse, district and number of each customer, and so of each first order.
    fn keys(self) -> impl Iterator<Item = (i64, i64, i64)> {
        districts().flat_map(move |(w, d)| (1..=self.customers).map(move |id| (w, d, id)))
    }
}

fn districts() -> impl Iterator<Item = (i64, i64)> {
    (1..=WAREHOUSES).flat_map(|w| (1..=DISTRICTS).map(move |d| (w, d)))
}

pub fn last_name(number: i64) -> String {
    const SYLLABLES: [&str; 10] =
        ["BAR", "OUGHT", "ABLE", "PRI", "PRES", "ESE", "ANTI", "CALLY", "ATION", "EING"];
    [100, 10, 1].map(|unit| SYLLABLES[(number / unit % 10) as usize]).concat()
}

/// The specification's NURand: a number below `count`, some far more often than others.
pub fn skewed(mask: i64, count: i64, random: &mut Rng) -> i64 {
    ((random.i64(0..=mask) | random.i64(0..count)) + 42) % count
}

pub fn load(engine: &dyn Engine, size: Size) -> Result<()> {
    let random = &mut Rng::with_seed(0);
    load_customers(engine, size, random)?;
    load_orders(engine, size, random)?;
    load_stock(engine, size, random)?;
    engine.script(INDEXES)?;
    engine.settle()
}

fn load_customers(engine: &dyn Engine, size: Size, random: &mut Rng) -> Result<()> {
    let since = timestamp(0);
    let warehouse =
        |w: i64| row![w, letters(8, random), letters(56, random), random.i64(0..2000), 30_000_000];
    engine.load("warehouse", WAREHOUSE, &mut (1..=WAREHOUSES).map(warehouse))?;
    let district = |(w, d): (i64, i64)| {
        let (name, address) = (letters(8, random), letters(56, random));
        row![w, d, name, address, random.i64(0..2000), 3_000_000, size.customers + 1]
    };
    engine.load("district", DISTRICT, &mut districts().map(district))?;
    let customer = |(w, d, id): (i64, i64, i64)| {
        let name = if id <= size.names() { id - 1 } else { skewed(255, size.names(), random) };
        let credit = if random.u8(..10) == 0 { "BC" } else { "GC" };
        let person =
            row![w, d, id, letters(12, random), last_name(name), letters(72, random), since];
        let data = letters(random.usize(300..=500), random);
        [person, row![credit, 5_000_000, random.i64(0..5000), -1000, 1000, 1, 0, data]].concat()
    };
    engine.load("customer", CUSTOMER, &mut size.keys().map(customer))?;
    let payment =
        |(w, d, id): (i64, i64, i64)| row![w, d, id, w, d, since, 1000, letters(18, random)];
    engine.load("history", HISTORY, &mut size.keys().map(payment))
}

fn load_orders(engine: &dyn Engine, size: Size, random: &mut Rng) -> Result<()> {
    let (entered, is_delivered) = (timestamp(0), |id: i64| id <= size.last_delivered());
    let line_count = |id: i64| 5 + id * 7 % 11;
    let order = |(w, d, id): (i64, i64, i64)| {
        // A prime step visits every customer once.
        let customer = id * 7919 % size.customers + 1;
        let carrier = is_delivered(id).then(|| random.i64(1..=10));
        row![w, d, id, customer, entered, carrier, line_count(id), 1]
    };
    engine.load("orders", ORDERS, &mut size.keys().map(order))?;
    let waiting = size.keys().filter(|key| !is_delivered(key.2));
    engine.load("new_order", NEW_ORDER, &mut waiting.map(|(w, d, id)| row![w, d, id]))?;
    let line = |((w, d, id), number): ((i64, i64, i64), i64)| {
        let (item, delivered) = (random.i64(1..=size.items), is_delivered(id).then_some(&entered));
        let (quantity, amount) = (random.i64(1..=10), random.i64(1..100_000));
        row![w, d, id, number, item, w, delivered, quantity, amount, letters(24, random)]
    };
    let keys = size.keys().flat_map(|key| (1..=line_count(key.2)).map(move |number| (key, number)));
    engine.load("order_line", ORDER_LINE, &mut keys.map(line))
}

fn load_stock(engine: &dyn Engine, size: Size, random: &mut Rng) -> Result<()> {
    let item = |id: i64| {
        let (image, price) = (random.i64(1..=10_000), random.i64(100..=10_000));
        row![id, image, letters(19, random), price, letters(38, random)]
    };
    engine.load("item", ITEM, &mut (1..=size.items).map(item))?;
    let stock = |(w, item): (i64, i64)| {
        let mut row = row![w, item, random.i64(10..=100), 0, 0, 0, letters(38, random)];
        row.extend((0..DISTRICTS).map(|_| siltdb::Value::Text(letters(24, random))));
        row
    };
    let keys = (1..=WAREHOUSES).flat_map(|w| (1..=size.items).map(move |item| (w, item)));
    engine.load("stock", STOCK, &mut keys.map(stock))
}

/// Reads rows from all over the large tables, so that an engine's cache is as a day's work leaves it.
pub fn warm(engine: &dyn Engine, size: Size) -> Result<()> {
    let mut item = engine.prepare("SELECT * FROM item WHERE i_id = $1")?;
    let mut stock = engine.prepare("SELECT * FROM stock WHERE s_w_id = $1 AND s_i_id = $2")?;
    for id in (1..=size.items).step_by(16) {
        item(params![id])?;
        (1..=WAREHOUSES).try_for_each(|w| stock(params![w, id]).map(drop))?;
    }
    for sql in [
        "SELECT * FROM customer WHERE c_w_id = $1 AND c_d_id = $2 AND c_id = $3",
        "SELECT * FROM orders WHERE o_w_id = $1 AND o_d_id = $2 AND o_c_id = $3",
        "SELECT * FROM order_line WHERE ol_w_id = $1 AND ol_d_id = $2 AND ol_o_id = $3",
    ] {
        let mut read = engine.prepare(sql)?;
        size.keys().step_by(16).try_for_each(|(w, d, id)| read(params![w, d, id]).map(drop))?;
    }
    Ok(())
}
