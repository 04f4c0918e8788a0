//! Reading the log's records as commits.

use prost::Message;

use super::{ShardFolder, Undecided};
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
    /// commit again, and on an object store those that share its segment. A prepared commit is
    /// visited once its outcome is known, and is empty if it was aborted.
    pub fn read_commits(
        &self,
        reader: &mut Reader,
        visit: &mut dyn FnMut(Position, Commit) -> Result<bool>,
    ) -> Result<()> {
        let (mut undecided, mut stopped_at) = (None::<Undecided>, None);
        let mut visit = |at, commit, stopped_at: &mut Option<Position>| match visit(at, commit)? {
            true => Ok(()),
            false => {
                *stopped_at = Some(at);
                Err(Error::internal("reading was stopped"))
            }
        };
        let mut read = || {
            let mut has_looked_for = None;
            loop {
                reader.read(&mut |at, record| {
                    let commit = self.read_commit(at, record)?;
                    if let Some(held) = undecided.take() {
                        visit(held.at, held.into_commit().resolved_by(&commit), &mut stopped_at)?;
                    }
                    if commit.prepared.is_none() {
                        return visit(at, commit, &mut stopped_at);
                    }
                    undecided = Some(Undecided::new(at, commit));
                    Ok(())
                })?;
                match undecided.take() {
                    Some(held) if held.has_committed(&self.store)? => {
                        return visit(held.at, held.into_commit(), &mut stopped_at);
                    }
                    // A decision is deleted once there is a later record, so the log is read again.
                    Some(held) if has_looked_for.replace(held.commit.version).is_none() => {
                        undecided = Some(held);
                    }
                    held => {
                        stopped_at = held.map(|held| held.at);
                        return Ok(());
                    }
                }
            }
        };
        let outcome = read();
        let Some(at) = stopped_at else { return outcome };
        *reader = Reader::new(self.segments.clone(), at);
        Ok(())
    }

    pub fn log_ends_early(&self, reader: &Reader) -> Error {
        self.segments.damaged(reader.position().segment, "commits are missing or unreadable")
    }
}
