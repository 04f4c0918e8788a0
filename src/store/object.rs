//! A folder on an [`ObjectStore`], behind blocking calls.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, WriteMultipart};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};

use super::clock::{Clock, SystemClock};
use super::os::fork::Origin;
use super::s3::{LONGEST_PAUSE, RETRY_PERIOD, without_secrets};
use crate::error::{Error, Result};
use crate::interrupt::{self, POLL_PERIOD};

/// How many times a create is sent if it fails with anything but a conflict. Within each attempt,
/// the client has already retried the errors that it takes for transient.
const CREATE_ATTEMPTS: u32 = 6;
const PART_BYTES: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 4;

/// The runtime on which all requests run. Its threads are never stopped. A forked child has none of
/// its parent's, and starts its own.
fn request_threads() -> Result<&'static Runtime> {
    static STARTED: Mutex<Option<(Origin, &Runtime)>> = Mutex::new(None);
    let mut started = STARTED.lock();
    if let Some((_, runtime)) = started.filter(|(origin, _)| !origin.is_inherited()) {
        return Ok(runtime);
    }
    let runtime =
        Builder::new_multi_thread().worker_threads(2).thread_name("silt-io").enable_all().build();
    let runtime = runtime.map_err(|e| Error::io("start", "the I/O threads", e))?;
    Ok(started.insert((Origin::here(), Box::leak(Box::new(runtime)))).1)
}

/// Runs `request` on threads that do nothing else, so the caller may be on any runtime or none.
///
/// If the caller's statement is stopped, the request is abandoned. It may still have its effect.
pub(crate) fn block_on<T: Send + 'static>(
    request: impl Future<Output = T> + Send + 'static,
) -> Result<T> {
    let (reply, replies) = mpsc::sync_channel(1);
    let task = request_threads()?.spawn(async move { reply.send(request.await).is_ok() });
    loop {
        match replies.recv_timeout(POLL_PERIOD) {
            Ok(reply) => return Ok(reply),
            Err(RecvTimeoutError::Timeout) => {
                interrupt::check_after_grace().inspect_err(|_| task.abort())?
            }
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::io("finish", "a request", "the object store panicked"));
            }
        }
    }
}

async fn get(objects: Arc<dyn ObjectStore>, path: Path) -> object_store::Result<Bytes> {
    objects.get(&path).await?.bytes().await
}

#[derive(Clone)]
pub(crate) struct ObjectFolder {
    objects: Arc<dyn ObjectStore>,
    prefix: Path,
    name: Arc<str>,
    pub clock: Arc<dyn Clock>,
}

impl ObjectFolder {
    pub fn new(objects: Arc<dyn ObjectStore>, prefix: Path, name: &str) -> Self {
        let name = name.trim_end_matches('/').into();
        Self { objects, prefix, name, clock: Arc::new(SystemClock) }
    }

    pub fn locate(&self, path: &str) -> String {
        format!("{}/{path}", self.name).trim_end_matches('/').into()
    }

    fn key(&self, path: &str) -> Path {
        self.prefix.parts().chain(Path::from(path).parts()).collect()
    }

    fn failed(&self, action: &str, path: &str, error: object_store::Error) -> Error {
        Error::io(action, self.locate(path), without_secrets(error.to_string()))
    }

    fn request<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        path: &str,
        request: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<object_store::Result<T>> {
        block_on(request(self.objects.clone(), self.key(path)))
    }

    fn found<T>(
        &self,
        action: &str,
        path: &str,
        reply: object_store::Result<T>,
    ) -> Result<Option<T>> {
        match reply {
            Ok(value) => Ok(Some(value)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failed(action, path, error)),
        }
    }

    pub(super) fn read(&self, path: &str) -> Result<Option<Bytes>> {
        self.found("read", path, self.request(path, get)?)
    }

    /// Like [`read`](Self::read) for each of `paths`, all at once.
    pub fn read_many(&self, paths: &[String]) -> Result<Vec<Option<Bytes>>> {
        let gets = paths.iter().map(|path| get(self.objects.clone(), self.key(path)));
        let replies = block_on(join_all(gets))?;
        paths.iter().zip(replies).map(|(path, reply)| self.found("read", path, reply)).collect()
    }

    pub(super) fn read_range(&self, path: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let get = |objects: Arc<dyn ObjectStore>, path| async move {
            objects.get_range(&path, range).await
        };
        self.found("read", path, self.request(path, get)?)
    }

    /// A failed create may have happened all the same, and a retry inside the client then reports
    /// that the object exists. So the slot's contents, not the reply, say who has it.
    pub(super) fn create(&self, path: &str, bytes: Bytes) -> Result<bool> {
        let deadline = self.clock.instant() + RETRY_PERIOD;
        let (mut failures, mut pause) = (0, Duration::from_millis(10));
        loop {
            let Err(error) = self.put_if_absent(path, bytes.clone())? else { return Ok(true) };
            // S3's 409 means that a rival's put is under way, and is reported as if that had won.
            let is_conflict = matches!(error, object_store::Error::AlreadyExists { .. });
            if (is_conflict || self.clock.instant() < deadline)
                && let Some(stored) = self.read(path)?
            {
                return Ok(stored == bytes);
            }
            failures += u32::from(!is_conflict);
            if failures == CREATE_ATTEMPTS || self.clock.instant() >= deadline {
                return Err(self.failed("create", path, error));
            }
            self.wait(pause)?;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn wait(&self, time: Duration) -> Result<()> {
        (0..time.as_millis() / POLL_PERIOD.as_millis()).try_for_each(|_| {
            self.clock.sleep(POLL_PERIOD);
            interrupt::check_after_grace()
        })
    }

    fn put_if_absent(&self, path: &str, bytes: Bytes) -> Result<object_store::Result<()>> {
        use object_store::Error::{NotImplemented, NotSupported};
        let put = |objects: Arc<dyn ObjectStore>, path| async move {
            objects.put_opts(&path, bytes.into(), PutMode::Create.into()).await.map(drop)
        };
        match self.request(path, put)? {
            Err(NotImplemented { .. } | NotSupported { .. }) => Err(self.lacks_create_only()),
            reply => Ok(reply),
        }
    }

    fn lacks_create_only(&self) -> Error {
        Error::unsupported(format!(
            "{} lacks create-only puts (If-None-Match), without which two writers could overwrite \
             each other's commits",
            self.name
        ))
    }

    /// Checks that the store refuses to create `path` again, which holds `bytes` already.
    pub fn require_create_only(&self, path: &str, bytes: Bytes) -> Result<()> {
        match self.put_if_absent(path, bytes)? {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(()),
            Ok(()) => Err(self.lacks_create_only()),
            Err(error) => Err(self.failed("write", path, error)),
        }
    }

    /// Replaces the object if there is one.
    pub fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        let put = |objects: Arc<dyn ObjectStore>, path| async move {
            if bytes.len() <= PART_BYTES {
                return objects.put(&path, bytes.into()).await;
            }
            let upload = objects.put_multipart(&path).await?;
            let mut upload = WriteMultipart::new_with_chunk_size(upload, PART_BYTES);
            for part in bytes.chunks(PART_BYTES) {
                if let Err(error) = upload.wait_for_capacity(PARTS_IN_FLIGHT).await {
                    return upload.abort().await.and(Err(error));
                }
                upload.put(bytes.slice_ref(part));
            }
            upload.finish().await
        };
        self.request(path, put)?.map(drop).map_err(|e| self.failed("write", path, e))
    }

    pub(super) fn list(&self, dir: &str) -> Result<Vec<String>> {
        let list = |objects: Arc<dyn ObjectStore>, dir| async move {
            objects.list_with_delimiter(Some(&dir)).await
        };
        let listed = self.request(dir, list)?.map_err(|e| self.failed("list", dir, e))?;
        let paths = listed.objects.iter().map(|o| &o.location).chain(&listed.common_prefixes);
        // A console makes a folder by storing an empty object under the folder's own name.
        let folder = self.key(dir);
        let inside = paths.filter(|path| **path != folder);
        Ok(inside.filter_map(Path::filename).map(String::from).collect())
    }

    /// The names in `dir`, which holds no folders, that sort after the path `after`.
    pub(super) fn list_after(&self, dir: &str, after: &str) -> Result<Vec<String>> {
        let after = self.key(after);
        let list = |objects: Arc<dyn ObjectStore>, dir| async move {
            objects.list_with_offset(Some(&dir), &after).try_collect::<Vec<ObjectMeta>>().await
        };
        let listed = self.request(dir, list)?.map_err(|e| self.failed("list", dir, e))?;
        Ok(listed.iter().filter_map(|o| o.location.filename()).map(String::from).collect())
    }

    /// S3 takes a thousand paths in one request.
    pub(super) fn delete_all(&self, paths: &[String]) -> Result<()> {
        let Some(first) = paths.first() else { return Ok(()) };
        let keys: Vec<_> = paths.iter().map(|path| Ok(self.key(path))).collect();
        let objects = self.objects.clone();
        let replies = block_on(async move {
            objects.delete_stream(stream::iter(keys).boxed()).collect::<Vec<_>>().await
        })?;
        let folder = first.rsplit_once('/').map_or("", |(folder, _)| folder);
        replies.into_iter().try_for_each(|reply| self.found("delete in", folder, reply).map(drop))
    }
}
