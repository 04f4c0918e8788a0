//! A disk that keeps no more than it has promised.
//!
//! When the power goes, each write since its file's last sync is kept, lost or torn, whatever
//! became of the others, and a file that grew may hold junk. Each change to a folder since that
//! folder's last sync is kept or lost. A sync that fails gives up on the writes before it, as
//! Linux does, though reads still show them. Each descriptor that is open for writing then reports
//! that once.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use fastrand::Rng;
use parking_lot::Mutex;

use super::Medium;
use super::process::{Fate, Process};
use crate::store::{
    Disk, DiskFile, DiskFolder, LockMode, MemoryLock, OpenMode, PAGE_WORDS, SharedPage, Store,
};

const ROOT: &str = "/db";

#[derive(Default)]
pub struct SimulatedDisk {
    state: Mutex<State>,
    locks: Mutex<HashMap<usize, MemoryLock>>,
    /// The memory of each file that is mapped.
    pages: Mutex<HashMap<usize, SharedPage>>,
}

#[derive(Clone, Default)]
struct State {
    names: Names,
    durable_names: Names,
    /// Changes to folders, each of which happens whole or not at all.
    unsynced: Vec<Vec<(Arc<str>, Option<Node>)>>,
    files: Vec<Arc<File>>,
    room: Option<usize>,
    failed_a_sync: bool,
}

type Names = BTreeMap<Arc<str>, Node>;

#[derive(Clone, Copy, PartialEq)]
enum Node {
    Folder,
    File(usize),
}

#[derive(Clone, Default)]
struct File {
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
    failed_syncs: u64,
}

#[derive(Clone)]
enum Change {
    Write(usize, Vec<u8>),
    Truncate(usize),
}

impl Change {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Self::Write(_, bytes) if bytes.is_empty() => {}
            Self::Write(offset, bytes) => {
                file.extend(vec![0; (offset + bytes.len()).saturating_sub(file.len())]);
                file[*offset..][..bytes.len()].copy_from_slice(bytes);
            }
            Self::Truncate(size) => file.resize(*size, 0),
        }
    }

    fn apply_perhaps(&self, file: &mut Vec<u8>, rng: &mut Rng) {
        match (self, rng.u8(..4)) {
            (_, 0) => {}
            (Self::Write(offset, bytes), 1) => {
                let mut junk = vec![0; (offset + bytes.len()).saturating_sub(file.len())];
                if rng.bool() {
                    rng.fill(&mut junk);
                    file.extend(junk);
                }
                let (head, tail) = bytes.split_at(rng.usize(..=bytes.len()));
                match rng.bool() {
                    true => Self::Write(*offset, head.to_vec()).apply(file),
                    false => Self::Write(offset + head.len(), tail.to_vec()).apply(file),
                }
            }
            _ => self.apply(file),
        }
    }
}

impl File {
    fn lose_some_writes(&mut self, rng: &mut Rng) {
        for change in std::mem::take(&mut self.unsynced) {
            change.apply_perhaps(&mut self.durable, rng);
        }
    }
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

fn relink(names: &mut Names, changes: &[(Arc<str>, Option<Node>)]) {
    for (path, node) in changes {
        match node {
            Some(node) => names.insert(path.clone(), *node),
            None => names.remove(path),
        };
    }
}

impl State {
    fn node(&self, path: &str) -> io::Result<Node> {
        let top = path.is_empty().then_some(Node::Folder);
        Ok(top.or(self.names.get(path).copied()).ok_or(ErrorKind::NotFound)?)
    }

    fn relink(&mut self, changes: Vec<(Arc<str>, Option<Node>)>) {
        relink(&mut self.names, &changes);
        self.unsynced.push(changes);
    }

    fn create(&mut self, path: Arc<str>, node: Node) -> io::Result<()> {
        self.node(parent(&path))?;
        self.relink(vec![(path, Some(node))]);
        Ok(())
    }

    fn change(&mut self, file: usize, change: Change) {
        let file = Arc::make_mut(&mut self.files[file]);
        change.apply(&mut file.cached);
        file.unsynced.push(change);
    }
}

impl SimulatedDisk {
    /// Whether any page of shared memory has these `bytes`.
    pub fn shares(&self, bytes: &[u8]) -> bool {
        self.pages.lock().values().any(|page| {
            let content = page.clone().layout().bytes(PAGE_WORDS * 8).get(usize::MAX);
            content.windows(bytes.len()).any(|window| window == bytes)
        })
    }
}

impl Medium for SimulatedDisk {
    fn store(self: Arc<Self>, process: Arc<Process>) -> Store {
        let clock = process.clock.clone();
        let mut folder = DiskFolder::new(Arc::new(Mount { disk: self, process }), ROOT.into());
        folder.clock = clock;
        Store::Disk(folder)
    }

    fn copy(&self) -> Arc<dyn Medium> {
        Arc::new(Self { state: Mutex::new(self.state.lock().clone()), ..Self::default() })
    }

    fn cut_power(&self, rng: &mut Rng) {
        let state = &mut *self.state.lock();
        for changes in state.unsynced.drain(..).filter(|_| rng.bool()) {
            relink(&mut state.durable_names, &changes);
        }
        state.names.clear();
        // A folder sorts before what it holds.
        for (path, node) in std::mem::take(&mut state.durable_names) {
            if state.node(parent(&path)).is_ok() {
                state.names.insert(path, node);
            }
        }
        state.durable_names = state.names.clone();
        for node in state.names.values() {
            if let &Node::File(file) = node
                && (state.failed_a_sync || !state.files[file].unsynced.is_empty())
            {
                let file = Arc::make_mut(&mut state.files[file]);
                file.lose_some_writes(rng);
                file.cached = file.durable.clone();
            }
        }
        state.failed_a_sync = false;
    }

    fn set_room(&self, bytes: Option<usize>) {
        self.state.lock().room = bytes;
    }

    fn has_cache(&self) -> bool {
        true
    }

    fn has_failed_a_sync(&self) -> bool {
        self.state.lock().failed_a_sync
    }
}

/// The disk as one process sees it.
#[derive(Clone)]
struct Mount {
    disk: Arc<SimulatedDisk>,
    process: Arc<Process>,
}

fn absolute(path: &str) -> Arc<str> {
    match path {
        ".." => "".into(),
        "" => ROOT.into(),
        _ => format!("{ROOT}/{path}").into(),
    }
}

fn failure() -> io::Error {
    io::Error::other("simulated failure")
}

impl Mount {
    fn read<T>(&self, call: impl FnOnce(&State) -> io::Result<T>) -> io::Result<T> {
        if self.process.call() == Fate::Succeeds {
            call(&self.disk.state.lock())
        } else {
            Err(failure())
        }
    }

    fn change<T>(&self, call: impl FnOnce(&mut State, Fate) -> io::Result<T>) -> io::Result<T> {
        match self.process.change(&*self.disk) {
            Fate::Succeeds => call(&mut self.disk.state.lock(), Fate::Succeeds),
            Fate::Unclear => call(&mut self.disk.state.lock(), Fate::Unclear).and(Err(failure())),
            Fate::Fails => Err(failure()),
        }
    }
}

/// A shared page as one process sees it. A dead process runs on to its end, but on a copy.
struct Mapping {
    process: Arc<Process>,
    page: SharedPage,
    copy: OnceLock<Vec<AtomicU64>>,
}

impl AsRef<[AtomicU64]> for Mapping {
    fn as_ref(&self) -> &[AtomicU64] {
        let words = (*self.page.0).as_ref();
        if !self.process.state.lock().dead {
            return words;
        }
        self.copy
            .get_or_init(|| words.iter().map(|word| word.load(Ordering::SeqCst).into()).collect())
    }
}

impl Mount {
    fn file_at(&self, path: &str, mode: OpenMode) -> io::Result<usize> {
        let path = absolute(path);
        // One call both creates and opens.
        let node = match mode {
            OpenMode::Create => self.change(|state, _| {
                if state.node(&path).is_err() {
                    state.files.push(Arc::default());
                    state.create(path.clone(), Node::File(state.files.len() - 1))?;
                }
                state.node(&path)
            }),
            _ => self.read(|state| state.node(&path)),
        };
        let Node::File(file) = node? else {
            return Err(ErrorKind::IsADirectory.into());
        };
        Ok(file)
    }
}

impl Disk for Mount {
    fn open(&self, path: &str, mode: OpenMode) -> io::Result<Box<dyn DiskFile>> {
        let file = self.file_at(path, mode)?;
        let known_failures = (mode != OpenMode::Read)
            .then(|| self.disk.state.lock().files[file].failed_syncs.into());
        Ok(Box::new(OpenFile {
            mount: self.clone(),
            file,
            locked: Mutex::default(),
            known_failures,
        }))
    }

    fn share(&self, path: &str) -> io::Result<SharedPage> {
        let file = self.file_at(path, OpenMode::Create)?;
        let page = self.disk.pages.lock().entry(file).or_insert_with(SharedPage::private).clone();
        Ok(SharedPage(Arc::new(Mapping {
            process: self.process.clone(),
            page,
            copy: OnceLock::new(),
        })))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let (from, to) = (absolute(from), absolute(to));
        self.change(|state, _| {
            let node = state.node(&from)?;
            if state.node(&to).is_ok() {
                return Err(ErrorKind::AlreadyExists.into());
            }
            state.relink(vec![(from, None), (to, Some(node))]);
            Ok(())
        })
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        let path = absolute(path);
        self.change(|state, _| state.node(&path).map(|_| state.relink(vec![(path, None)])))
    }

    fn list(&self, dir: &str) -> io::Result<Vec<String>> {
        let prefix = format!("{}/", absolute(dir));
        self.read(|state| {
            state.node(&absolute(dir))?;
            let below = state.names.keys().filter_map(|path| path.strip_prefix(&prefix));
            Ok(below.filter(|name| !name.contains('/')).map(String::from).collect())
        })
    }

    fn create_dir(&self, dir: &str) -> io::Result<()> {
        let dir = absolute(dir);
        self.change(|state, _| {
            state.node(&dir).map(drop).or_else(|_| state.create(dir, Node::Folder))
        })
    }

    fn sync_dir(&self, dir: &str) -> io::Result<()> {
        let dir = absolute(dir);
        self.change(|state, _| {
            state.node(&dir)?;
            for changes in state.unsynced.extract_if(.., |changes| parent(&changes[0].0) == &*dir) {
                relink(&mut state.durable_names, &changes);
            }
            Ok(())
        })
    }
}

struct OpenFile {
    mount: Mount,
    file: usize,
    locked: Mutex<Option<Arc<LockMode>>>,
    /// How many of the file's failed syncs it has no need to report.
    known_failures: Option<AtomicU64>,
}

impl DiskFile for OpenFile {
    fn size(&self) -> io::Result<u64> {
        self.mount.read(|state| Ok(state.files[self.file].cached.len() as u64))
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.mount.read(|state| {
            let mut rest = state.files[self.file].cached.get(offset as usize..).unwrap_or_default();
            io::Read::read(&mut rest, buffer)
        })
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let (process, offset) = (&self.mount.process, offset as usize);
        self.mount.change(|state, fate| {
            let mut length = bytes.len();
            if fate == Fate::Unclear {
                length = process.state.lock().rng.usize(..=length);
            }
            let size = state.files[self.file].cached.len();
            let fits =
                state.room.map_or(length, |room| (size + room).saturating_sub(offset).min(length));
            if let Some(room) = state.room.as_mut().filter(|_| fits > 0) {
                *room -= (offset + fits).saturating_sub(size);
            }
            state.change(self.file, Change::Write(offset, bytes[..fits].to_vec()));
            if fits < length {
                process.state.lock().failures += 1;
                return Err(ErrorKind::StorageFull.into());
            }
            Ok(())
        })
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.mount.change(|state, _| {
            state.change(self.file, Change::Truncate(size as usize));
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.mount.change(|state, fate| {
            let file = Arc::make_mut(&mut state.files[self.file]);
            if fate == Fate::Unclear {
                state.failed_a_sync = true;
                file.failed_syncs += 1;
                // Only data is given up on. The size is the file system's journal's to keep.
                let sizes =
                    file.unsynced.extract_if(.., |change| matches!(change, Change::Truncate(_)));
                sizes.for_each(|change| change.apply(&mut file.durable));
                file.lose_some_writes(&mut self.mount.process.state.lock().rng);
            }
            file.unsynced.drain(..).for_each(|change| change.apply(&mut file.durable));
            file.durable.resize(file.cached.len(), 0);
            match self
                .known_failures
                .as_ref()
                .map(|known| known.swap(file.failed_syncs, Ordering::SeqCst))
            {
                Some(known) if known < file.failed_syncs => Err(failure()),
                _ => Ok(()),
            }
        })
    }

    fn try_lock(&self, mode: LockMode) -> io::Result<bool> {
        self.mount.read(|_| Ok(()))?;
        // A change of mode lets go first, and another process may come between.
        if self.locked.lock().take().is_some() {
            self.mount.read(|_| Ok(()))?;
        }
        let mut locked = self.locked.lock();
        *locked = self.mount.disk.locks.lock().entry(self.file).or_default().try_take(mode);
        Ok(locked.is_some())
    }
}
