//! What must hold of the view logs in a manifest.

use std::collections::{BTreeMap, HashSet};

use super::validate::{Checker, MAX_COUNT, require};
use crate::proto::{FileId, Manifest, ViewLog, ViewObject, ViewSegment, ViewWrite};

/// The most segments that a manifest lists, in all its view logs together.
pub(crate) const MAX_SEGMENTS: usize = 32_768;

fn by_object(logs: &[ViewLog]) -> BTreeMap<(u64, u64), Vec<&ViewSegment>> {
    let mut objects = BTreeMap::<_, Vec<_>>::new();
    for segment in logs.iter().flat_map(|log| &log.segments) {
        let id = segment.object.unwrap_or_default();
        objects.entry((id.epoch, id.number)).or_default().push(segment);
    }
    objects
}

/// The objects that `logs` use, each with the number of their segments in it.
pub(crate) fn view_objects(logs: &[ViewLog]) -> Vec<ViewObject> {
    let counted = by_object(logs).into_iter().map(|((epoch, number), segments)| ViewObject {
        object: Some(FileId { epoch, number }),
        references: segments.len() as u32,
    });
    counted.collect()
}

impl Checker {
    pub(super) fn view_logs(&mut self, manifest: &Manifest) {
        let views = manifest.catalog.iter().flat_map(|catalog| &catalog.views);
        let mut unseen: HashSet<u64> =
            views.flat_map(|view| &view.log).map(|log| log.storage).collect();
        for log in &manifest.view_logs {
            let id = log.storage;
            require!(self, unseen.remove(&id), "view log {id} is listed twice or has no view");
            self.view_log(log);
        }
        let count: usize = manifest.view_logs.iter().map(|log| log.segments.len()).sum();
        require!(self, count <= MAX_SEGMENTS, "it has too many segments: {count}");
        let counted = manifest.view_objects == view_objects(&manifest.view_logs);
        require!(self, counted, "its reference counts are not those of its segments");
        for ((epoch, number), mut segments) in by_object(&manifest.view_logs) {
            segments.sort_by_key(|segment| segment.offset);
            let apart = segments.is_sorted_by(|a, b| a.offset.saturating_add(a.length) <= b.offset);
            require!(self, apart, "the segments in object {epoch}-{number} share bytes");
        }
    }

    fn view_log(&mut self, log: &ViewLog) {
        let id = log.storage;
        require!(
            self,
            log.flushed_version <= self.version,
            "view log {id} is flushed past the manifest"
        );
        for segment in &log.segments {
            let (first, last) = (segment.first_sequence, segment.last_sequence);
            let name = format!("segment {first} of view log {id}");
            require!(
                self,
                0 < first && first <= last && last < MAX_COUNT,
                "{name} has impossible numbers"
            );
            require!(self, segment.max_time <= log.frontier, "{name} is past the frontier");
            self.rows(segment, &name);
            self.place(segment, &name);
        }
        for pair in log.segments.windows(2) {
            let (before, first) = (&pair[0], pair[1].first_sequence);
            let problem = match first {
                _ if first < before.first_sequence => "is out of order",
                _ if first <= before.last_sequence => "overlaps the one before",
                _ if first - 1 > before.last_sequence => "follows a gap",
                _ => continue,
            };
            self.problems.push(format!("segment {first} of view log {id} {problem}"));
        }
    }

    pub(super) fn view_write(&mut self, write: &ViewWrite) {
        let (segment, name) = (write.segment.clone().unwrap_or_default(), "a view's segment");
        self.rows(&segment, name);
        match segment.object {
            Some(_) => self.place(&segment, name),
            None => {
                require!(
                    self,
                    write.rows.len() as u64 == segment.row_bytes,
                    "{name} lacks its rows"
                );
            }
        }
    }

    fn rows(&mut self, segment: &ViewSegment, name: &str) {
        let ViewSegment { rows, row_bytes, min_time, max_time, .. } = *segment;
        require!(
            self,
            0 < rows && rows <= row_bytes && row_bytes < 1 << 32,
            "{name} has impossible row counts"
        );
        let ordered = min_time <= max_time && min_time.is_some() == max_time.is_some();
        require!(self, ordered, "{name} has reversed event-time bounds");
    }

    fn place(&mut self, segment: &ViewSegment, name: &str) {
        let (epoch, end) =
            (segment.object.unwrap_or_default().epoch, segment.offset.checked_add(segment.length));
        require!(self, (1..=self.epoch).contains(&epoch), "{name} has an impossible epoch");
        let inside = segment.length > 0 && end.is_some_and(|end| end <= segment.object_bytes);
        require!(self, inside && segment.object_bytes < 1 << 40, "{name} lies outside its object");
        require!(self, segment.sha256.len() == 32, "{name} has a bad digest");
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;
    use crate::manifest::validate::check;
    use crate::proto::{Catalog, FORMAT, Image, View, ViewLogSpec};

    fn with_segments(count: u64) -> Manifest {
        let segment = |number: u64| ViewSegment {
            first_sequence: 2 * number + 1,
            last_sequence: 2 * number + 2,
            rows: 2,
            row_bytes: 20,
            min_time: Some(5),
            max_time: Some(9),
            object: Some(FileId { epoch: 1, number: 1 }),
            object_bytes: 10 * count,
            offset: 10 * number,
            length: 10,
            sha256: vec![0; 32],
            ..Default::default()
        };
        let segments = (0..count).map(segment).collect();
        let view_logs = vec![ViewLog {
            storage: 2,
            flushed_version: 3,
            frontier: Some(9),
            segments,
            ..Default::default()
        }];
        let view = View {
            log: Some(ViewLogSpec { storage: 2, ..Default::default() }),
            ..Default::default()
        };
        Manifest {
            format: FORMAT,
            shard: Uuid::nil().as_bytes().to_vec(),
            number: 1,
            epoch: 1,
            version: 3,
            catalog: Some(Catalog { views: vec![view], ..Default::default() }),
            view_objects: view_objects(&view_logs),
            view_logs,
            ..Default::default()
        }
    }

    fn second(manifest: &mut Manifest) -> &mut ViewSegment {
        &mut manifest.view_logs[0].segments[1]
    }

    fn image(version: u64) -> Image {
        let (file, extent) = (Some(Default::default()), Some(Default::default()));
        Image { version, file, extent, ..Default::default() }
    }

    type Damage = fn(&mut Manifest);

    const RULES: [(&str, Damage); 19] = [
        ("is out of order", |m| m.view_logs[0].segments.swap(0, 1)),
        ("follows a gap", |m| second(m).first_sequence += 1),
        ("overlaps the one before", |m| second(m).first_sequence -= 1),
        ("impossible numbers", |m| second(m).last_sequence = 1),
        ("bad digest", |m| second(m).sha256.truncate(31)),
        ("reference counts", |m| m.view_objects[0].references += 1),
        ("reference counts", |m| m.view_objects.clear()),
        ("reversed event-time bounds", |m| second(m).min_time = Some(10)),
        ("past the frontier", |m| second(m).max_time = Some(10)),
        ("too many segments", |m| *m = with_segments(MAX_SEGMENTS as u64 + 1)),
        ("share bytes", |m| second(m).offset -= 1),
        ("outside its object", |m| second(m).length = u64::MAX),
        ("impossible epoch", |m| second(m).object = None),
        ("impossible row counts", |m| second(m).rows = 0),
        ("has no view", |m| m.view_logs[0].storage = 7),
        ("flushed past the manifest", |m| m.view_logs[0].flushed_version = 4),
        ("history is out of order", |m| {
            m.history.get_or_insert_default().images = vec![image(2), image(1)]
        }),
        ("listed twice", |m| m.snapshots = vec![image(1), image(2)]),
        ("from past the manifest", |m| m.snapshots = vec![image(4)]),
    ];

    #[test]
    fn each_rule_trips() {
        assert_eq!(check(&with_segments(MAX_SEGMENTS as u64), Uuid::nil(), 1), Ok(()));
        for (expected, damage) in RULES {
            let mut manifest = with_segments(3);
            damage(&mut manifest);
            let problems = check(&manifest, Uuid::nil(), 1).unwrap_err();
            assert!(problems.contains(expected), "{expected}: {problems}");
        }
    }

    #[test]
    fn all_problems_are_reported_at_once() {
        let mut manifest = with_segments(3);
        second(&mut manifest).sha256.clear();
        second(&mut manifest).min_time = None;
        let problems = check(&manifest, Uuid::nil(), 1).unwrap_err();
        assert!(problems.contains("bad digest") && problems.contains("reversed"), "{problems}");
    }
}
