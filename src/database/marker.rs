//! The file that says that a folder is a Silt database:
//!
//! ```text
//! silt format 1
//! home shard 0b5a4c1e-…
//! crc32c 5f0c9a21
//! ```

use bytes::Bytes;
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::proto::FORMAT;
use crate::shard::Permission;
use crate::store::{Store, is_temporary};

pub(super) const PATH: &str = "SILT";

pub(super) fn contents(home: Uuid) -> String {
    let lines = format!("silt format {FORMAT}\nhome shard {home}\n");
    format!("{lines}crc32c {:08x}\n", crc32c::crc32c(lines.as_bytes()))
}

/// The id of the home shard. If it may be written, an empty or missing folder becomes a database.
pub(super) fn home_shard(store: &Store, permission: Permission) -> Result<Uuid> {
    let bytes = match store.read(PATH)? {
        Some(bytes) => bytes,
        None => create_marker(store, permission)?,
    };
    if let Store::Disk(folder) = store {
        folder.anchor(PATH)?;
    }
    parse(&String::from_utf8_lossy(&bytes), store)
}

/// Gives the marker's contents, which are another process's if that one created it first.
fn create_marker(store: &Store, permission: Permission) -> Result<Bytes> {
    let place = store.locate("");
    let names = contents_of(store)?;
    if !names.iter().any(|name| name == PATH) {
        if let Some(other) = names.iter().min() {
            return Err(Error::invalid(format!(
                "{place} is not a Silt database: it holds \"{other}\" but no {PATH} file; use a new or empty folder"
            )));
        }
        if permission == Permission::ReadOnly {
            return Err(Error::not_found(format!("there is no database at {place}")));
        }
        store.create_dir("")?;
        store.create(PATH, contents(Uuid::new_v4()).into())?;
    }
    store.read(PATH)?.ok_or_else(|| Error::io("read", store.locate(PATH), "it is missing"))
}

/// The names at the top of `store`, without those that an empty one may have.
pub(super) fn contents_of(store: &Store) -> Result<Vec<String>> {
    let mut names = store.list("")?;
    // Another process may be creating the database, and a mounted disk starts with lost+found.
    names.retain(|name| !(name.starts_with(PATH) && is_temporary(name)) && name != "lost+found");
    Ok(names)
}

fn parse(text: &str, store: &Store) -> Result<Uuid> {
    let after = |label: &str| text.lines().find_map(|line| line.strip_prefix(label));
    if let Some(format) =
        after("silt format ").and_then(|n| n.parse::<u32>().ok()).filter(|&n| n > FORMAT)
    {
        let marker = store.locate(PATH);
        return Err(Error::unsupported(format!(
            "{marker} says that the database has format {format}, and this Silt reads up to format {FORMAT}; upgrade Silt"
        )));
    }
    let home = after("home shard ").and_then(|id| id.parse().ok());
    let intact = home.filter(|&home| contents(home) == text);
    intact.ok_or_else(|| {
        Error::corrupt(store.locate(PATH), "it is not the marker of a Silt database")
    })
}
