//! A small application on the blocking API: a library that lends books.
//!
//! ```sh
//! cargo run --example lending [FOLDER]
//! ```

use chrono::{Days, NaiveDate};
use siltdb::blocking::{Connection, Database};
use siltdb::{ErrorKind, Result, params};

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS book (
        id SERIAL PRIMARY KEY,
        title TEXT NOT NULL UNIQUE,
        on_shelf INTEGER NOT NULL CONSTRAINT in_stock CHECK (on_shelf >= 0)
    );
    CREATE TABLE IF NOT EXISTS loan (
        id SERIAL PRIMARY KEY,
        book INTEGER NOT NULL REFERENCES book ON DELETE CASCADE,
        card INTEGER NOT NULL,
        due DATE NOT NULL
    )";

fn main() -> Result<()> {
    let database = Database::open(std::env::args().nth(1).as_deref().unwrap_or(":memory:"))?;
    let connection = database.connect();
    connection.execute_batch(SCHEMA)?;
    let book = add_copies(&connection, "Middlemarch", 2)?;

    // Three desks lend at once, each on its own connection.
    std::thread::scope(|scope| {
        let database = &database;
        let desks =
            [101, 102, 103].map(|card| scope.spawn(move || serve(database.connect(), book, card)));
        desks.into_iter().try_for_each(|desk| desk.join().expect("a desk does not panic"))
    })?;

    let report = "SELECT title, count(loan.id) AS loans, min(due) AS next_due
                  FROM book LEFT JOIN loan ON loan.book = book.id GROUP BY title";
    for row in connection.query(report, params![])? {
        let row = row?;
        let (title, loans) = (row.get::<String>("title")?, row.get::<i64>("loans")?);
        let next_due = row.get::<Option<NaiveDate>>("next_due")?;
        println!("{title}: {loans} on loan, next due {next_due:?}");
    }
    database.close()
}

/// Gives the book's id.
fn add_copies(connection: &Connection, title: &str, copies: i32) -> Result<i32> {
    let upsert = "INSERT INTO book (title, on_shelf) VALUES (?, ?)
                  ON CONFLICT (title) DO UPDATE SET on_shelf = book.on_shelf + excluded.on_shelf
                  RETURNING id";
    connection.query_row(upsert, params![title, copies])?.get(0)
}

fn serve(mut connection: Connection, book: i32, card: i32) -> Result<()> {
    loop {
        match lend(&mut connection, book, card) {
            Ok(due) => println!("card {card}: due on {due}"),
            // Another desk changed the same book first. Nothing was written, so try again.
            Err(error) if error.kind() == ErrorKind::Conflict => continue,
            Err(error) if error.kind() == ErrorKind::Constraint => println!("card {card}: {error}"),
            Err(error) => return Err(error),
        }
        return Ok(());
    }
}

/// Takes a copy off the shelf and records the loan, or does neither.
fn lend(connection: &mut Connection, book: i32, card: i32) -> Result<NaiveDate> {
    let due = chrono::Utc::now().date_naive() + Days::new(21);
    let transaction = connection.transaction()?;
    transaction.execute("UPDATE book SET on_shelf = on_shelf - 1 WHERE id = ?", params![book])?;
    transaction
        .execute("INSERT INTO loan (book, card, due) VALUES (?, ?, ?)", params![book, card, due])?;
    transaction.commit().map(|()| due)
}
