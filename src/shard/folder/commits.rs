//! Reading the log's records as commits.

use prost::Message;

use super::ShardFolder;
use crate::catalog::features::are_known;
use crate::error::{Error, Result};
use crate::manifest::check_commit;
use crate::proto::Commit;
use crate::wal::{Position, Reader};

pub(crate) fn decode_commit(record: &[u8]) -> Result<Commit> {
    let commit = Commit::decode(record).map_err(|error| Error::invalid(error.to_string()))?;
    if are_known(&commit.requires) {
        check_commit(&commit).map_err(Error::invalid)?;
    }
    Ok(commit)
}

impl ShardFolder {
    /// The commit in `record`, which was read from the log at `at`.
    pub fn read_commit(&self, at: Position, record: &[u8]) -> Result<Commit> {
        let commit =
            decode_commit(record).map_err(|error| self.segments.damaged(at.segment, error))?;
        if are_known(&commit.requires) {
            Ok(commit)
        } else {
            Err(Error::too_new(self.segments.locate(at.segment)))
        }
    }

    /// Visits commits until the log ends or `visit` says to stop. The next call gives that last
    /// commit again, and on an object store those that share its segment.
    pub fn read_commits(
        &self,
        reader: &mut Reader,
        visit: &mut dyn FnMut(Position, Commit) -> Result<bool>,
    ) -> Result<()> {
        let mut stopped = false;
        let outcome = reader.read(&mut |at, record| {
            stopped = !visit(at, self.read_commit(at, record)?)?;
            if stopped { Err(Error::internal("reading was stopped")) } else { Ok(()) }
        });
        if stopped { Ok(()) } else { outcome }
    }

    pub fn log_ends_early(&self, reader: &Reader) -> Error {
        self.segments.damaged(reader.position().segment, "commits are missing or unreadable")
    }
}
