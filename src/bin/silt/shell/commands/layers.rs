//! `.layers`: a picture of where a table's rows are, newest layer first.
//!
//! ```text
//! orders
//!   memtable       120 rows     0 dead    9.4 kB  █
//!   generation 7  2000 rows   350 dead   41.0 kB  ███░
//!   base         10000 rows  2100 dead  198.2 kB  ███████████████░░░░
//! ```

use bytesize::ByteSize;

use super::schema;
use crate::shell::failure::Result;
use crate::shell::output::count;
use crate::shell::session::Session;
use crate::shell::style::{Style, printable};

const LAYERS: &str = "
    SELECT schema_name, table_name, kind, CASE WHEN kind = 'generation' THEN generation END AS number,
           sum(rows), sum(dead_rows), sum(bytes)
    FROM silt.layers
    GROUP BY 1, 2, 3, 4
    ORDER BY kind = 'base', kind = 'generation', number DESC";
const WIDEST_BAR: usize = 30;

struct Layer {
    name: String,
    rows: u64,
    dead: u64,
    bytes: u64,
}

pub fn draw(session: &mut Session, patterns: &[&str]) -> Result<()> {
    let tables = schema::named_objects(session, patterns)?;
    let rows = session.fetch(LAYERS)?;
    for table in tables.iter().filter(|object| object.kind == "table") {
        let layers = rows.iter().filter_map(|row| match &row[..] {
            [schema, name, kind, number, rows, dead, bytes]
                if *schema == table.schema && *name == table.name =>
            {
                Some(Layer {
                    name: format!("{kind} {number}"),
                    rows: rows.parse().unwrap_or(0),
                    dead: dead.parse().unwrap_or(0),
                    bytes: bytes.parse().unwrap_or(0),
                })
            }
            _ => None,
        });
        session.output.styled(&printable(&table.full_name(str::to_owned)), Style::Bold)?;
        session.output.text("\n")?;
        draw_table(session, &layers.collect::<Vec<_>>())?;
    }
    Ok(())
}

fn draw_table(session: &mut Session, layers: &[Layer]) -> Result<()> {
    let Some(most) = layers.iter().map(|layer| layer.rows).max().filter(|most| *most > 0) else {
        return session.output.line("  no rows");
    };
    let facts = |layer: &Layer| {
        let size = ByteSize(layer.bytes).display().si().to_string();
        [layer.name.clone(), count(layer.rows, "row"), format!("{} dead", layer.dead), size]
    };
    let facts: Vec<_> = layers.iter().map(facts).collect();
    let [a, b, c, d] = [0, 1, 2, 3].map(|i| facts.iter().map(|f| f[i].len()).max().unwrap_or(0));
    let room = session.output.width().map_or(WIDEST_BAR, |w| w.saturating_sub(a + b + c + d + 9));
    let room = room.min(WIDEST_BAR) as u64;
    for (layer, [name, rows, dead, size]) in layers.iter().zip(&facts) {
        let length = (layer.rows * room).div_ceil(most);
        let faded = (layer.dead * length).div_ceil(layer.rows.max(1)).min(length);
        let bar = "█".repeat((length - faded) as usize) + &"░".repeat(faded as usize);
        let line = format!("  {name:a$} {rows:>b$}  {dead:>c$}  {size:>d$}  {bar}");
        session.output.line(line.trim_end())?;
    }
    Ok(())
}
