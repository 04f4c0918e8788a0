//! The five transactions.

use fastrand::Rng;
use siltdb::{FromValue, params};

use super::client::Client;
use super::data::{DISTRICTS, Size, WAREHOUSES, last_name, skewed};
use crate::Result;
use crate::application::timestamp;

pub struct Kind {
    pub name: &'static str,
    pub in_a_round: u32,
    pub run: fn(&mut Client, &mut Inputs) -> Result<()>,
}

/// A round has 250 transactions: 45% new orders, 43% payments, and 4% of each other kind.
pub const MIX: [Kind; 5] = [
    Kind { name: "new order", in_a_round: 112, run: new_order },
    Kind { name: "payment", in_a_round: 108, run: payment },
    Kind { name: "order status", in_a_round: 10, run: order_status },
    Kind { name: "delivery", in_a_round: 10, run: delivery },
    Kind { name: "stock level", in_a_round: 10, run: stock_level },
];

/// What a clerk would type.
pub struct Inputs {
    pub size: Size,
    pub random: Rng,
    /// Seconds since the first transaction.
    pub clock: i64,
}

impl Inputs {
    pub fn next_transaction(&mut self) -> Self {
        self.clock += 1;
        Self { random: self.random.fork(), ..*self }
    }

    fn district(&mut self) -> (i64, i64) {
        (self.random.i64(1..=WAREHOUSES), self.random.i64(1..=DISTRICTS))
    }

    fn customer(&mut self) -> i64 {
        skewed(1023, self.size.customers, &mut self.random) + 1
    }

    fn has_chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    /// `home`, or with the given chance another warehouse.
    fn warehouse_near(&mut self, home: i64, percent: u8) -> i64 {
        let step = if self.has_chance(percent) { self.random.i64(1..WAREHOUSES) } else { 0 };
        (home - 1 + step) % WAREHOUSES + 1
    }
}

macro_rules! stock_queries {
    ($($district:literal)*) => {
        [$(concat!(
            "SELECT s_quantity, s_dist_", $district,
            ", s_data FROM stock WHERE s_w_id = $1 AND s_i_id = $2"
        )),*]
    };
}

/// Each district reads a column of its own.
const READ_STOCK: [&str; 10] = stock_queries!("01" "02" "03" "04" "05" "06" "07" "08" "09" "10");

fn new_order(client: &mut Client, inputs: &mut Inputs) -> Result<()> {
    let ((w, d), customer, lines) =
        (inputs.district(), inputs.customer(), inputs.random.i64(5..=15));
    let suppliers: Vec<_> = (0..lines).map(|_| inputs.warehouse_near(w, 1)).collect();
    let is_local = i64::from(suppliers.iter().all(|supplier| *supplier == w));
    let has_unknown_item = inputs.has_chance(1);

    client.execute("BEGIN", &[])?;
    client.required(
        "SELECT c_discount, c_last, c_credit, w_tax FROM customer, warehouse \
         WHERE w_id = $1 AND c_w_id = w_id AND c_d_id = $2 AND c_id = $3",
        params![w, d, customer],
    )?;
    let order = client.required(
        "SELECT d_next_o_id, d_tax FROM district WHERE d_w_id = $1 AND d_id = $2",
        params![w, d],
    )?;
    client.execute(
        "UPDATE district SET d_next_o_id = d_next_o_id + 1 WHERE d_w_id = $1 AND d_id = $2",
        params![w, d],
    )?;
    client.execute(
        "INSERT INTO orders VALUES ($1, $2, $3, $4, $5, NULL, $6, $7)",
        params![w, d, order, customer, timestamp(inputs.clock), lines, is_local],
    )?;
    client.execute("INSERT INTO new_order VALUES ($1, $2, $3)", params![w, d, order])?;

    for (number, supplier) in (1..=lines).zip(suppliers) {
        let known = skewed(8191, inputs.size.items, &mut inputs.random) + 1;
        let item = if has_unknown_item && number == lines { 0 } else { known };
        let read_item = "SELECT i_price, i_name, i_data FROM item WHERE i_id = $1";
        let Some(price) = client.number(read_item, params![item])? else {
            return client.execute("ROLLBACK", &[]);
        };
        let stock = client.query(READ_STOCK[d as usize - 1], params![supplier, item])?;
        let stock = stock.first().ok_or("an item has no stock")?;
        let (quantity, info) = (inputs.random.i64(1..=10), stock[1].clone());
        let left = i64::from_value(&stock[0])? - quantity;
        let left = if left < 10 { left + 91 } else { left };
        client.execute(
            "UPDATE stock SET s_quantity = $1, s_ytd = s_ytd + $2, s_order_cnt = s_order_cnt + 1, \
             s_remote_cnt = s_remote_cnt + $3 WHERE s_w_id = $4 AND s_i_id = $5",
            params![left, quantity, i64::from(supplier != w), supplier, item],
        )?;
        client.execute(
            "INSERT INTO order_line VALUES ($1, $2, $3, $4, $5, $6, NULL, $7, $8, $9)",
            params![w, d, order, number, item, supplier, quantity, quantity * price, info],
        )?;
    }
    client.execute("COMMIT", &[])
}

/// Three customers in five give their last name, and the middle one of that name is taken.
fn find_customer(client: &mut Client, inputs: &mut Inputs, w: i64, d: i64) -> Result<i64> {
    if inputs.has_chance(40) {
        return Ok(inputs.customer());
    }
    let name = last_name(skewed(255, inputs.size.names(), &mut inputs.random));
    let found = client.query(
        "SELECT c_id FROM customer WHERE c_w_id = $1 AND c_d_id = $2 AND c_last = $3 \
         ORDER BY c_first",
        params![w, d, name],
    )?;
    let middle = found.get(found.len().saturating_sub(1) / 2).ok_or("no customer has the name")?;
    Ok(i64::from_value(&middle[0])?)
}

fn payment(client: &mut Client, inputs: &mut Inputs) -> Result<()> {
    let ((w, d), amount) = (inputs.district(), inputs.random.i64(100..=500_000));
    let their_w = inputs.warehouse_near(w, 15);
    let their_d = if their_w == w { d } else { inputs.district().1 };

    client.execute("BEGIN", &[])?;
    client
        .execute("UPDATE warehouse SET w_ytd = w_ytd + $1 WHERE w_id = $2", params![amount, w])?;
    client.query("SELECT w_name, w_address FROM warehouse WHERE w_id = $1", params![w])?;
    client.execute(
        "UPDATE district SET d_ytd = d_ytd + $1 WHERE d_w_id = $2 AND d_id = $3",
        params![amount, w, d],
    )?;
    client.query(
        "SELECT d_name, d_address FROM district WHERE d_w_id = $1 AND d_id = $2",
        params![w, d],
    )?;
    let customer = find_customer(client, inputs, their_w, their_d)?;
    let found = client.query(
        "SELECT c_credit, c_first, c_last, c_address, c_since, c_credit_lim, c_discount, c_balance \
         FROM customer WHERE c_w_id = $1 AND c_d_id = $2 AND c_id = $3",
        params![their_w, their_d, customer],
    )?;
    let credit = String::from_value(&found.first().ok_or("a customer is missing")?[0])?;
    client.execute(
        "UPDATE customer SET c_balance = c_balance - $1, c_ytd_payment = c_ytd_payment + $1, \
         c_payment_cnt = c_payment_cnt + 1 WHERE c_w_id = $2 AND c_d_id = $3 AND c_id = $4",
        params![amount, their_w, their_d, customer],
    )?;
    if credit == "BC" {
        client.execute(
            "UPDATE customer SET c_data = substr($1 || c_data, 1, 500) \
             WHERE c_w_id = $2 AND c_d_id = $3 AND c_id = $4",
            params![format!("{customer} {d} {w} {amount} "), their_w, their_d, customer],
        )?;
    }
    client.execute(
        "INSERT INTO history VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
        params![
            their_w,
            their_d,
            customer,
            w,
            d,
            timestamp(inputs.clock),
            amount,
            "at the counter"
        ],
    )?;
    client.execute("COMMIT", &[])
}

fn order_status(client: &mut Client, inputs: &mut Inputs) -> Result<()> {
    let (w, d) = inputs.district();
    client.execute("BEGIN", &[])?;
    let customer = find_customer(client, inputs, w, d)?;
    client.required(
        "SELECT c_balance, c_first, c_last FROM customer \
         WHERE c_w_id = $1 AND c_d_id = $2 AND c_id = $3",
        params![w, d, customer],
    )?;
    let order = client.required(
        "SELECT o_id, o_entry_d, o_carrier_id FROM orders \
         WHERE o_w_id = $1 AND o_d_id = $2 AND o_c_id = $3 ORDER BY o_id DESC LIMIT 1",
        params![w, d, customer],
    )?;
    client.query(
        "SELECT ol_i_id, ol_supply_w_id, ol_quantity, ol_amount, ol_delivery_d FROM order_line \
         WHERE ol_w_id = $1 AND ol_d_id = $2 AND ol_o_id = $3 ORDER BY ol_number",
        params![w, d, order],
    )?;
    client.execute("COMMIT", &[])
}

fn delivery(client: &mut Client, inputs: &mut Inputs) -> Result<()> {
    let (w, carrier, now) =
        (inputs.district().0, inputs.random.i64(1..=10), timestamp(inputs.clock));
    client.execute("BEGIN", &[])?;
    for d in 1..=DISTRICTS {
        let oldest = client.number(
            "SELECT no_o_id FROM new_order WHERE no_w_id = $1 AND no_d_id = $2 \
             ORDER BY no_o_id LIMIT 1",
            params![w, d],
        )?;
        let Some(order) = oldest else { continue };
        let key = params![w, d, order];
        client.execute(
            "DELETE FROM new_order WHERE no_w_id = $1 AND no_d_id = $2 AND no_o_id = $3",
            key,
        )?;
        let customer = client.required(
            "SELECT o_c_id FROM orders WHERE o_w_id = $1 AND o_d_id = $2 AND o_id = $3",
            key,
        )?;
        client.execute(
            "UPDATE orders SET o_carrier_id = $1 WHERE o_w_id = $2 AND o_d_id = $3 AND o_id = $4",
            params![carrier, w, d, order],
        )?;
        client.execute(
            "UPDATE order_line SET ol_delivery_d = $1 \
             WHERE ol_w_id = $2 AND ol_d_id = $3 AND ol_o_id = $4",
            params![now, w, d, order],
        )?;
        let amount = client.required(
            "SELECT sum(ol_amount) FROM order_line \
             WHERE ol_w_id = $1 AND ol_d_id = $2 AND ol_o_id = $3",
            key,
        )?;
        client.execute(
            "UPDATE customer SET c_balance = c_balance + $1, c_delivery_cnt = c_delivery_cnt + 1 \
             WHERE c_w_id = $2 AND c_d_id = $3 AND c_id = $4",
            params![amount, w, d, customer],
        )?;
    }
    client.execute("COMMIT", &[])
}

fn stock_level(client: &mut Client, inputs: &mut Inputs) -> Result<()> {
    let ((w, d), threshold) = (inputs.district(), inputs.random.i64(10..=20));
    client.execute("BEGIN", &[])?;
    let next = client.required(
        "SELECT d_next_o_id FROM district WHERE d_w_id = $1 AND d_id = $2",
        params![w, d],
    )?;
    client.query(
        "SELECT count(DISTINCT s_i_id) FROM order_line, stock \
         WHERE ol_w_id = $1 AND ol_d_id = $2 AND ol_o_id < $3 AND ol_o_id >= $3 - 20 \
         AND s_w_id = $1 AND s_i_id = ol_i_id AND s_quantity < $4",
        params![w, d, next, threshold],
    )?;
    client.execute("COMMIT", &[])
}
