//! The memory that Linux's control groups allow this process.
//!
//! A container or a systemd service is a group in a tree, and the least limit on the way from the
//! process's own group up to the root counts. sysinfo gives up if a group on that way has no limit
//! file, as one has whose parent does not hand the memory controller down.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq)]
enum Version {
    One,
    Two,
}

/// In bytes. `None` if there is no limit, or the system does not tell.
pub(crate) fn memory_limit() -> Option<u64> {
    let groups = read_to_string("/proc/self/cgroup").ok()?;
    // The name of any mount may be bytes that are not UTF-8.
    let mounts = std::fs::read("/proc/self/mountinfo").ok()?;
    least_limit(&groups, &String::from_utf8_lossy(&mounts))
}

fn least_limit(groups: &str, mounts: &str) -> Option<u64> {
    let mounts = mounts.lines().filter_map(Mount::parse);
    mounts.filter_map(|mount| mount.least_limit(own_group(groups, mount.version)?)).min()
}

/// From a line such as `4:memory:/jobs/a` or, in version 2, `0::/jobs/a`.
fn own_group(groups: &str, version: Version) -> Option<&Path> {
    groups.lines().find_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let is_wanted = match version {
            Version::One => has_memory(controllers),
            Version::Two => controllers.is_empty(),
        };
        is_wanted.then(|| Path::new(group))
    })
}

fn has_memory(list: &str) -> bool {
    list.split(',').any(|name| name == "memory")
}

/// A folder that shows the group `root` and those below it.
struct Mount {
    version: Version,
    root: PathBuf,
    folder: PathBuf,
}

impl Mount {
    /// From a line such as `36 25 0:31 /jobs /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory`.
    fn parse(line: &str) -> Option<Self> {
        let (place, system) = line.split_once(" - ")?;
        let version = match system.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => Version::Two,
            ["cgroup", _, options] if has_memory(options) => Version::One,
            _ => return None,
        };
        let unescape = |path: &str| path.replace("\\040", " ").replace("\\134", "\\").into();
        let mut paths = place.split(' ').skip(3).map(unescape);
        Some(Self { version, root: paths.next()?, folder: paths.next()? })
    }

    fn least_limit(&self, group: &Path) -> Option<u64> {
        let file = match self.version {
            Version::One => "memory.limit_in_bytes",
            Version::Two => "memory.max",
        };
        // A group with no limit has no such file, or `max` in it.
        let limit =
            |group| read_to_string(self.folder.join(group).join(file)).ok()?.trim().parse().ok();
        group.strip_prefix(&self.root).ok()?.ancestors().filter_map(limit).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The limit of a process in `groups`, where `mount` shows `files` at `FOLDER`.
    fn limit(groups: &str, mount: &str, files: &[(&str, &str)]) -> Option<u64> {
        let folder = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{content}\n")).unwrap();
        }
        let mount = mount.replace("FOLDER", folder.path().to_str().unwrap());
        least_limit(groups, &format!("22 1 8:1 / / rw - ext4 /dev/sda1 rw\n{mount}\n"))
    }

    #[test]
    fn the_least_limit_above_the_process_counts() {
        let mount = "30 22 0:26 / FOLDER rw shared:4 - cgroup2 cgroup2 rw";
        let files = [
            ("a/memory.max", "3000"),
            ("a/b/memory.max", "max"),
            ("a/b/c/memory.max", "5000"),
            ("a/small/memory.max", "1000"),
        ];
        assert_eq!(limit("0::/a/b/c/bare\n", mount, &files), Some(3000));
        assert_eq!(limit("0::/a/small\n", mount, &files), Some(1000));
        assert_eq!(limit("0::/\n", mount, &files), None);
    }

    #[test]
    fn a_container_of_version_1_sees_its_own_group_as_the_top() {
        let mount = "36 22 0:31 /docker/x FOLDER ro - cgroup cgroup rw,memory";
        let files = [("memory.limit_in_bytes", "4000"), ("job/memory.limit_in_bytes", "2000")];
        let groups = |own: &str| format!("5:cpu,cpuacct:/other\n4:memory:{own}\n0::/\n");
        assert_eq!(limit(&groups("/docker/x"), mount, &files), Some(4000));
        assert_eq!(limit(&groups("/docker/x/job"), mount, &files), Some(2000));
    }
}
