//! Temporary files that cannot outlive the process, even if it is killed.
//!
//! A file with no name vanishes with its last descriptor, so it must stay open. But a query may
//! have thousands of spilled runs waiting, which would use up the descriptors. So many
//! [`ScratchFile`]s share one unnamed file, the *arena*, and each owns some of its pages:
//!
//! ```text
//! arena    | a | b | a | free | b |        a: pages 0, 2      b: pages 1, 4
//! ```
//!
//! Freed pages are used again, and the arena is closed when its last file is dropped.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

const PAGE_BYTES: u64 = 64 << 10;

/// Makes files that share an arena, in the system's temporary folder.
#[derive(Default)]
pub(crate) struct Scratch(Mutex<Weak<Arena>>);

struct Arena {
    file: File,
    pages: Mutex<Pages>,
}

#[derive(Default)]
struct Pages {
    count: u64,
    free: Vec<u64>,
}

/// Bytes that can be appended to, and read at any offset.
pub(crate) struct ScratchFile {
    arena: Arc<Arena>,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    pages: Vec<u64>,
    size: u64,
}

impl Scratch {
    pub fn create(&self) -> io::Result<ScratchFile> {
        let mut current = self.0.lock();
        let arena = match current.upgrade() {
            Some(arena) => arena,
            None => Arc::new(Arena { file: tempfile::tempfile()?, pages: Mutex::default() }),
        };
        *current = Arc::downgrade(&arena);
        Ok(ScratchFile { arena, contents: Mutex::default() })
    }
}

impl Pages {
    fn take(&mut self) -> u64 {
        self.free.pop().unwrap_or_else(|| {
            self.count += 1;
            self.count - 1
        })
    }
}

impl Contents {
    /// Where byte `offset` is in the arena, and how many of `wanted` bytes from there on are in
    /// its page.
    fn locate(&self, offset: u64, wanted: u64) -> (u64, usize) {
        let (page, within) = (self.pages[(offset / PAGE_BYTES) as usize], offset % PAGE_BYTES);
        (page * PAGE_BYTES + within, wanted.min(PAGE_BYTES - within) as usize)
    }
}

impl ScratchFile {
    pub fn size(&self) -> u64 {
        self.contents.lock().size
    }

    pub fn append(&self, mut bytes: &[u8]) -> io::Result<()> {
        let mut contents = self.contents.lock();
        while !bytes.is_empty() {
            if contents.size == contents.pages.len() as u64 * PAGE_BYTES {
                contents.pages.push(self.arena.pages.lock().take());
            }
            let (at, count) = contents.locate(contents.size, bytes.len() as u64);
            self.arena.file.write_all_at(&bytes[..count], at)?;
            contents.size += count as u64;
            bytes = &bytes[count..];
        }
        Ok(())
    }

    /// Fills the start of `buffer`, and says how much of it. That is 0 only at the file's end.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let contents = self.contents.lock();
        if offset >= contents.size {
            return Ok(0);
        }
        let (at, count) =
            contents.locate(offset, (contents.size - offset).min(buffer.len() as u64));
        drop(contents);
        self.arena.file.read_exact_at(&mut buffer[..count], at).map(|()| count)
    }
}

impl Drop for ScratchFile {
    fn drop(&mut self) {
        // In reverse, so that the next file takes them in order.
        self.arena.pages.lock().free.extend(self.contents.get_mut().pages.iter().rev());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_all(file: &ScratchFile) -> Vec<u8> {
        let (mut all, mut buffer) = (Vec::new(), vec![0; 50_000]);
        loop {
            match file.read_at(&mut buffer, all.len() as u64).unwrap() {
                0 => return all,
                count => all.extend(&buffer[..count]),
            }
        }
    }

    #[test]
    fn files_keep_their_own_bytes_while_pages_are_used_again() {
        let (scratch, mut random) = (Scratch::default(), fastrand::Rng::with_seed(1));
        let new = || (scratch.create().unwrap(), Vec::<u8>::new());
        let mut files: Vec<_> = (0..4).map(|_| new()).collect();
        for step in 0..200 {
            let slot = &mut files[random.usize(..4)];
            let bytes = vec![step; [0, 1, 999, 65_536, 100_000][random.usize(..5)]];
            slot.0.append(&bytes).unwrap();
            slot.1.extend(bytes);
            assert!(read_all(&slot.0) == slot.1, "step {step}");
            if slot.1.len() > 200_000 {
                *slot = new();
            }
        }
        // No file ever had more than five pages.
        assert!(files[0].0.arena.pages.lock().count <= 4 * 5);
        drop(files);
        assert!(scratch.0.lock().upgrade().is_none());
    }
}
