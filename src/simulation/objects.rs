//! An object store whose replies may be wrong about what happened.
//!
//! A failed request may have had its effect. A create may be refused as if the object existed,
//! both when it has just made it (the client tried twice) and when there is none (S3's 409).
//! Listings come in any order.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use fastrand::Rng;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult,
    Result,
};
use parking_lot::Mutex;

use super::Medium;
use super::process::{Fate, Process};
use crate::store::{ObjectFolder, Store};

#[derive(Default)]
pub struct SimulatedObjects {
    objects: InMemory,
    room: Mutex<Option<usize>>,
    pub ignores_create_only: AtomicBool,
}

impl Medium for SimulatedObjects {
    fn store(self: Arc<Self>, process: Arc<Process>) -> Store {
        let clock = process.clock.clone();
        let mut folder =
            ObjectFolder::new(Arc::new(Client { server: self, process }), "db".into(), "db");
        folder.clock = clock;
        Store::Object(folder)
    }

    fn copy(&self) -> Arc<dyn Medium> {
        Arc::new(Self { objects: self.objects.fork(), ..Self::default() })
    }

    fn cut_power(&self, _: &mut Rng) {}

    fn set_room(&self, bytes: Option<usize>) {
        *self.room.lock() = bytes;
    }

    fn has_cache(&self) -> bool {
        false
    }

    fn has_failed_a_sync(&self) -> bool {
        false
    }
}

#[derive(Clone)]
struct Client {
    server: Arc<SimulatedObjects>,
    process: Arc<Process>,
}

fn failure(cause: &str) -> Error {
    Error::Generic { store: "simulated", source: cause.into() }
}

impl Client {
    async fn request<T>(
        &self,
        verb: &str,
        path: &Path,
        request: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let _turn = match &self.process.turns {
            Some(turns) => Some(turns.wait(format!("{verb} {path}")).await),
            None => None,
        };
        let reads = matches!(verb, "get" | "list");
        let decide =
            || if reads { self.process.call() } else { self.process.change(&*self.server) };
        // A hook may make requests of its own, which need this thread's place in the runtime.
        let has_hook = self.process.before_call.get().is_some();
        let fate = if has_hook { tokio::task::block_in_place(decide) } else { decide() };
        if fate == Fate::Succeeds {
            return request.await;
        }
        if fate == Fate::Unclear {
            request.await.ok();
        }
        Err(match verb == "create" && self.process.state.lock().rng.bool() {
            true => Error::AlreadyExists { path: path.to_string(), source: "conflict".into() },
            false => failure("no reply"),
        })
    }
}

#[async_trait]
impl ObjectStore for Client {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        mut options: PutOptions,
    ) -> Result<PutResult> {
        if let Some(room) = &mut *self.server.room.lock() {
            let left = room.checked_sub(payload.content_length());
            self.process.state.lock().failures += u32::from(left.is_none());
            *room = left.ok_or_else(|| failure("over quota"))?;
        }
        if self.server.ignores_create_only.load(Ordering::SeqCst) {
            options.mode = PutMode::Overwrite;
        }
        let verb = if options.mode == PutMode::Create { "create" } else { "put" };
        self.request(verb, path, self.server.objects.put_opts(path, payload, options)).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.request("get", path, self.server.objects.get_opts(path, options)).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let client = self.clone();
        let delete = move |path: Result<Path>| {
            let client = client.clone();
            async move {
                let path = path?;
                client.request("delete", &path, client.server.objects.delete(&path)).await?;
                Ok(path)
            }
        };
        paths.then(delete).boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let list = self.server.objects.list_with_delimiter(prefix);
        let mut listed = self.request("list", &prefix.cloned().unwrap_or_default(), list).await?;
        self.process.state.lock().rng.shuffle(&mut listed.objects);
        Ok(listed)
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        unreachable!("the simulation writes no file that large")
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (client, prefix) = (self.clone(), prefix.cloned());
        let listed = async move { client.list_with_delimiter(prefix.as_ref()).await };
        // Silt lists in this way only folders that hold no others.
        stream::once(listed).map_ok(|all| stream::iter(all.objects).map(Ok)).try_flatten().boxed()
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        unreachable!("Silt copies no object")
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a simulated object store")
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
