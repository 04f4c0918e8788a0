//! The shapes: first as one writes them by hand, then in the styles of Django and SQLAlchemy.

use super::shop::{Shop, email, placed_at};
use crate::application::engines::Row;
use crate::application::row;

pub struct Shape {
    pub name: &'static str,
    /// `{order}` and the like stand for the lists in `LISTS`.
    pub sql: &'static str,
    pub parameters: fn(&mut Shop) -> Row,
}

const CUSTOMER: &[&str] = &["id", "name", "email", "city", "is_active", "visits"];
const ORDER: &[&str] =
    &["id", "customer_id", "referrer_id", "status", "placed_at", "total", "note"];
const LINE: &[&str] = &["id", "order_id", "product_id", "quantity", "price"];
const LISTS: [(&str, &[&str]); 3] = [("customer", CUSTOMER), ("order", ORDER), ("line", LINE)];

impl Shape {
    /// `{order}` becomes the table's columns as Django writes them, `{order AS}` as SQLAlchemy
    /// does, and `{20}` that many parameters.
    pub fn expanded(&self) -> String {
        let mut sql = self.sql.split_whitespace().collect::<Vec<_>>().join(" ");
        for (table, columns) in LISTS {
            let quoted: Vec<_> =
                columns.iter().map(|c| format!(r#""shop_{table}"."{c}""#)).collect();
            let labelled: Vec<_> =
                columns.iter().map(|c| format!("shop_{table}.{c} AS shop_{table}_{c}")).collect();
            sql = sql.replace(&format!("{{{table}}}"), &quoted.join(", "));
            sql = sql.replace(&format!("{{{table} AS}}"), &labelled.join(", "));
        }
        let marks: Vec<_> = (1..=20).map(|number| format!("${number}")).collect();
        sql.replace("{20}", &marks.join(", "))
    }
}

const fn shape(name: &'static str, parameters: fn(&mut Shop) -> Row, sql: &'static str) -> Shape {
    Shape { name, sql, parameters }
}

fn nothing(_: &mut Shop) -> Row {
    Vec::new()
}

fn customer(shop: &mut Shop) -> Row {
    row![shop.customer()]
}

fn order(shop: &mut Shop) -> Row {
    row![shop.order()]
}

fn page_key(shop: &mut Shop) -> Row {
    let order = shop.order();
    row![placed_at(order), order]
}

fn twenty(shop: &mut Shop, one: fn(&mut Shop) -> Row) -> Row {
    (0..20).flat_map(|_| one(shop)).collect()
}

/// The writes come last, so that the reads meet the layers as they were loaded.
#[rustfmt::skip]
pub const SHAPES: &[Shape] = &[
    shape("parent", order,
        "SELECT o.id, o.total, c.name FROM shop_order o JOIN shop_customer c ON c.id = o.customer_id
         WHERE o.id = $1"),
    shape("order-lines", order,
        "SELECT o.id, o.status, l.quantity, p.name FROM shop_order o
         JOIN shop_line l ON l.order_id = o.id JOIN shop_product p ON p.id = l.product_id
         WHERE o.id = $1 ORDER BY l.id"),
    shape("latest-five", customer,
        "SELECT id, placed_at, total FROM shop_order WHERE customer_id = $1
         ORDER BY placed_at DESC, id DESC LIMIT 5"),
    shape("next-page", order,
        "SELECT id, status, total FROM shop_order WHERE id > $1 ORDER BY id LIMIT 20"),
    shape("count-by-index", customer, "SELECT count(*) FROM shop_order WHERE customer_id = $1"),
    shape("max-id", nothing, "SELECT max(id) FROM shop_order"),
    shape("customer-totals", customer,
        "SELECT o.status, count(*), sum(l.quantity * l.price) FROM shop_order o
         JOIN shop_line l ON l.order_id = o.id WHERE o.customer_id = $1
         GROUP BY o.status ORDER BY o.status"),
    shape("exists", customer,
        "SELECT c.name FROM shop_customer c WHERE c.id = $1
         AND EXISTS (SELECT 1 FROM shop_order o WHERE o.customer_id = c.id AND o.status = 'paid')"),
    shape("last-twenty", nothing, "SELECT * FROM shop_line ORDER BY id DESC LIMIT 20"),

    shape("get", order,
        r#"SELECT {order} FROM "shop_order" WHERE "shop_order"."id" = $1 LIMIT 21"#),
    shape("get-by-unique", |shop| row![email(shop.customer())],
        r#"SELECT {customer} FROM "shop_customer" WHERE "shop_customer"."email" = $1 LIMIT 21"#),
    shape("first", customer,
        r#"SELECT {order} FROM "shop_order" WHERE "shop_order"."customer_id" = $1
           ORDER BY "shop_order"."id" ASC LIMIT 1"#),
    shape("any", |shop| row![shop.customer(), shop.status()],
        r#"SELECT 1 AS "a" FROM "shop_order"
           WHERE ("shop_order"."customer_id" = $1 AND "shop_order"."status" = $2) LIMIT 1"#),
    shape("count-over-join", |shop| row![email(shop.customer())],
        r#"SELECT COUNT(*) AS "__count" FROM "shop_order" INNER JOIN "shop_customer"
           ON ("shop_order"."customer_id" = "shop_customer"."id")
           WHERE "shop_customer"."email" = $1"#),
    shape("count-subquery", customer,
        "SELECT count(*) AS count_1 FROM (SELECT {order AS} FROM shop_order
         WHERE shop_order.customer_id = $1) AS anon_1"),
    shape("prefetch-children", |shop| twenty(shop, order),
        r#"SELECT {line} FROM "shop_line" WHERE "shop_line"."order_id" IN ({20})"#),
    shape("prefetch-parents", |shop| twenty(shop, customer),
        "SELECT {customer AS} FROM shop_customer WHERE shop_customer.id IN ({20})"),
    shape("select-related", order,
        r#"SELECT {order}, {customer}, T3."id", T3."name", T3."email" FROM "shop_order"
           INNER JOIN "shop_customer" ON ("shop_order"."customer_id" = "shop_customer"."id")
           LEFT OUTER JOIN "shop_customer" T3 ON ("shop_order"."referrer_id" = T3."id")
           WHERE "shop_order"."id" = $1 LIMIT 21"#),
    shape("joined-load", |shop| row![shop.customer(), 3],
        "SELECT anon_1.shop_order_id, anon_1.shop_order_total, shop_line_1.id AS shop_line_1_id,
           shop_line_1.quantity AS shop_line_1_quantity
         FROM (SELECT {order AS} FROM shop_order WHERE shop_order.customer_id = $1
           ORDER BY shop_order.id DESC LIMIT $2) AS anon_1
         LEFT OUTER JOIN shop_line AS shop_line_1 ON anon_1.shop_order_id = shop_line_1.order_id
         ORDER BY anon_1.shop_order_id DESC, shop_line_1.id"),
    shape("annotate-count", |shop| { let first = shop.customer(); row![first, first + 9] },
        r#"SELECT "shop_customer"."id", "shop_customer"."name", COUNT("shop_order"."id") AS "orders"
           FROM "shop_customer"
           LEFT OUTER JOIN "shop_order" ON ("shop_customer"."id" = "shop_order"."customer_id")
           WHERE "shop_customer"."id" BETWEEN $1 AND $2
           GROUP BY "shop_customer"."id" ORDER BY "shop_customer"."id" ASC"#),
    shape("keyset-row", page_key,
        "SELECT {order AS} FROM shop_order WHERE (shop_order.placed_at, shop_order.id) < ($1, $2)
         ORDER BY shop_order.placed_at DESC, shop_order.id DESC LIMIT 20"),
    shape("keyset-or", page_key,
        r#"SELECT {order} FROM "shop_order" WHERE ("shop_order"."placed_at" > $1
           OR ("shop_order"."placed_at" = $1 AND "shop_order"."id" > $2))
           ORDER BY "shop_order"."placed_at" ASC, "shop_order"."id" ASC LIMIT 21"#),
    shape("offset-page", |shop| row![20, shop.random.i64(0..10) * 20],
        "SELECT {order AS} FROM shop_order ORDER BY shop_order.id DESC LIMIT $1 OFFSET $2"),
    shape("starts-with", |shop| row![shop.word(2) + "%"],
        r#"SELECT {customer} FROM "shop_customer" WHERE "shop_customer"."name" LIKE $1
           ORDER BY "shop_customer"."name" ASC, "shop_customer"."id" ASC LIMIT 10"#),
    shape("either-index", |shop| row![shop.customer(), shop.order()],
        r#"SELECT {order} FROM "shop_order"
           WHERE ("shop_order"."customer_id" = $1 OR "shop_order"."id" = $2)"#),
    shape("latest-of-each", customer,
        r#"SELECT "shop_customer"."id", (SELECT U0."total" FROM "shop_order" U0
             WHERE U0."customer_id" = ("shop_customer"."id")
             ORDER BY U0."placed_at" DESC, U0."id" DESC LIMIT 1) AS "latest"
           FROM "shop_customer" WHERE "shop_customer"."id" >= $1
           ORDER BY "shop_customer"."id" ASC LIMIT 10"#),
    shape("in-subquery", customer,
        r#"SELECT {line} FROM "shop_line" WHERE "shop_line"."order_id" IN
           (SELECT U0."id" FROM "shop_order" U0 WHERE U0."customer_id" = $1)"#),
    shape("distinct", customer,
        r#"SELECT DISTINCT "shop_line"."product_id" FROM "shop_line" INNER JOIN "shop_order"
           ON ("shop_line"."order_id" = "shop_order"."id") WHERE "shop_order"."customer_id" = $1"#),
    shape("sum-of-period", |shop| { let first = shop.order(); row![placed_at(first), placed_at(first + 99)] },
        r#"SELECT SUM("shop_order"."total") AS "total__sum" FROM "shop_order"
           WHERE ("shop_order"."placed_at" >= $1 AND "shop_order"."placed_at" < $2)"#),

    shape("take-oldest", nothing,
        "DELETE FROM shop_job WHERE id = (SELECT min(id) FROM shop_job) RETURNING id, payload"),
    shape("save", |shop| { let id = shop.order(); [shop.order_fields(id), row![id]].concat() },
        r#"UPDATE "shop_order" SET "customer_id" = $1, "referrer_id" = $2, "status" = $3,
           "placed_at" = $4, "total" = $5, "note" = $6 WHERE "shop_order"."id" = $7"#),
    shape("update-by-index", order,
        r#"UPDATE "shop_line" SET "quantity" = ("shop_line"."quantity" + 1)
           WHERE "shop_line"."order_id" = $1"#),
    shape("create", |shop| shop.order_fields(shop.orders),
        r#"INSERT INTO "shop_order" ("customer_id", "referrer_id", "status", "placed_at", "total", "note")
           VALUES ($1, $2, $3, $4, $5, $6) RETURNING "shop_order"."id""#),
    shape("bulk-create", |shop| { let id = shop.order(); (0..3).flat_map(|_| shop.line_fields(id)).collect() },
        "INSERT INTO shop_line (order_id, product_id, quantity, price)
         VALUES ($1, $2, $3, $4), ($5, $6, $7, $8), ($9, $10, $11, $12) RETURNING shop_line.id"),
    shape("upsert", |shop| row![shop.customer(), shop.word(20), shop.price()],
        r#"INSERT INTO "shop_product" ("id", "name", "price") VALUES ($1, $2, $3)
           ON CONFLICT("id") DO UPDATE SET "name" = EXCLUDED."name", "price" = EXCLUDED."price""#),
    shape("upsert-by-unique", |shop| row![shop.word(10), email(shop.customer()), shop.word(8)],
        "INSERT INTO shop_customer (name, email, city, is_active, visits) VALUES ($1, $2, $3, true, 1)
         ON CONFLICT (email) DO UPDATE SET visits = (shop_customer.visits + excluded.visits)
         RETURNING shop_customer.visits"),
    shape("delete-in", |shop| row![shop.line(), shop.line(), shop.line()],
        r#"DELETE FROM "shop_line" WHERE "shop_line"."id" IN ($1, $2, $3)"#),
    shape("delete-children", |shop| row![shop.order(), shop.order()],
        r#"DELETE FROM "shop_line" WHERE "shop_line"."order_id" IN ($1, $2)"#),
];
