//! Users' files at `s3://` URLs. They pass through a local temporary file, a part at a time.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{GetOptions, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt};

use super::pattern::{MATCHING, bad_pattern, is_pattern, with_folders_escaped};
use crate::error::{Error, Result};
use crate::files::Allowance;
use crate::store::{ScratchFile, block_on, s3};

/// Above the 5 MB that S3 asks of a part.
const PART_BYTES: u64 = 8 << 20;
/// S3 takes this many parts, so a huge file has larger ones.
const MAX_PARTS: u64 = 10_000;

/// An object that may not exist yet.
pub(super) struct Object {
    url: String,
    bucket: Arc<dyn ObjectStore>,
    path: Path,
}

impl Object {
    pub fn at(url: &str) -> Result<Self> {
        let (bucket, path) = s3::open(url)?;
        if path.as_ref().is_empty() || url.ends_with('/') {
            return Err(Error::invalid(format!("{url} names no file")));
        }
        Ok(Self { url: url.to_owned(), bucket, path })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    fn request<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        action: &str,
        request: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T> {
        block_on(request(self.bucket.clone(), self.path.clone()))?.map_err(|error| match error {
            object_store::Error::NotFound { .. } if action == "read" => {
                Error::no_such_file(format!("file {} not found", self.url))
            }
            error => Error::io(action, &self.url, s3::without_secrets(error.to_string())),
        })
    }

    /// This object if it exists, or else those whose keys fit its key as a pattern, sorted.
    pub fn matching(self) -> Result<Vec<Self>> {
        use object_store::Error::{NotFound, PermissionDenied};
        let exists = self.request("read", async |bucket, path| match bucket.head(&path).await {
            // S3 tells only those who may list the whole bucket that a key is missing.
            Err(NotFound { .. } | PermissionDenied { .. }) => Ok(false),
            found => found.map(|_| true),
        })?;
        if exists {
            return Ok(vec![self]);
        }
        let listed: Vec<ObjectMeta> = self.request("list", async |bucket, path| {
            let folder: Path = path.parts().take_while(|part| !is_pattern(part.as_ref())).collect();
            bucket.list(Some(&folder)).try_collect().await
        })?;
        let mut paths: Vec<_> = listed.into_iter().map(|object| object.location).collect();
        if paths.contains(&self.path) {
            return Ok(vec![self]);
        }
        let is_folder = |folder: &str| paths.iter().any(|path| path.as_ref().starts_with(folder));
        let pattern = glob::Pattern::new(&with_folders_escaped(self.path.as_ref(), is_folder));
        let pattern = pattern.map_err(|error| bad_pattern(&self.url, error))?;
        paths.retain(|path| pattern.matches_with(path.as_ref(), MATCHING));
        paths.sort();
        let root = self.url.strip_suffix(self.path.as_ref()).unwrap_or_default();
        let object =
            |path| Self { url: format!("{root}{path}"), bucket: self.bucket.clone(), path };
        Ok(paths.into_iter().map(object).collect())
    }

    /// Fails if the object is replaced meanwhile.
    pub fn download(&self, file: &ScratchFile, allowance: &Allowance) -> Result<()> {
        let ObjectMeta { size, e_tag, .. } =
            self.request("read", async |bucket, path| bucket.head(&path).await)?;
        for start in (0..size).step_by(PART_BYTES as usize) {
            (allowance.proceed)()?;
            let range = Some((start..size.min(start + PART_BYTES)).into());
            let options = GetOptions { range, if_match: e_tag.clone(), ..GetOptions::default() };
            let part = self.request("read", async |bucket, path| {
                bucket.get_opts(&path, options).await?.bytes().await
            })?;
            file.append(&part).map_err(|error| Error::io("copy", &self.url, error))?;
        }
        Ok(())
    }

    /// The object appears whole, or not at all.
    pub fn upload(&self, file: &File, allowance: &Allowance) -> Result<()> {
        let failed = |error| Error::io("write", &self.url, error);
        let size = file.metadata().map_err(failed)?.len();
        let part_bytes = PART_BYTES.max(size.div_ceil(MAX_PARTS));
        let next_part = || {
            (allowance.proceed)()?;
            let mut part = Vec::new();
            file.take(part_bytes).read_to_end(&mut part).map_err(failed)?;
            Ok::<_, Error>(part.into())
        };
        if size <= part_bytes {
            let whole = next_part()?;
            return self.request("write", async |b, path| b.put(&path, whole).await.map(drop));
        }
        let mut upload = self.request("write", async |b, path| b.put_multipart(&path).await)?;
        let sent = (0..size.div_ceil(part_bytes)).try_for_each(|_| {
            let sending = upload.put_part(next_part()?);
            self.request("write", |_, _| sending)
        });
        let is_whole = sent.is_ok();
        let ended = self.request("write", async move |_, _| match is_whole {
            true => upload.complete().await.map(drop),
            false => upload.abort().await,
        });
        sent.and(ended)
    }
}
