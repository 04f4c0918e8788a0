//! Runs `sql/tour.sql` on a database in memory, and prints each statement with its result.
//!
//! The shell does the same with `silt -f sql/tour.sql`.

use siltdb::arrow::util::pretty::print_batches;
use siltdb::blocking::Database;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let connection = Database::open(":memory:")?.connect();
    for statement in include_str!("../sql/tour.sql").split_inclusive(";\n") {
        let rows = connection.query(statement, &[])?;
        if rows.columns().first().is_some_and(|column| column.name() == "step") {
            for row in rows {
                println!("\n-- {}", row?.get::<String>(0)?);
            }
            continue;
        }
        println!("{}", statement.trim());
        let batches = rows.batches().collect::<Result<Vec<_>, _>>()?;
        if !batches.is_empty() {
            print_batches(&batches)?;
        }
    }
    Ok(())
}
