//! An *image* is an earlier manifest, copied into the data folder and listed by the newest one.
//! Whatever it names stays, which is how history and named snapshots keep their files.

use prost::Message;

use super::ShardFolder;
use crate::error::Result;
use crate::proto::{Image, Manifest};
use crate::table::{FileKind, FileRef};

impl ShardFolder {
    pub fn write_image(&self, manifest: Manifest) -> Result<(Image, FileRef)> {
        let manifest = Manifest { history: None, snapshots: Vec::new(), ..manifest };
        let (hold, extent) = self.files.create(FileKind::Image, manifest.encode_to_vec())?;
        let flushed = manifest.flushed_versions().map(|(_, version)| version);
        let image = Image {
            version: manifest.version,
            time: manifest.time,
            flushed_version: flushed.min().unwrap_or(manifest.version),
            file: Some(hold.id),
            extent: Some(extent),
            ..Image::default()
        };
        Ok((image, hold))
    }

    pub fn read_image(&self, image: &Image) -> Result<Manifest> {
        let id = image.file.unwrap_or_default();
        let bytes = self.files.read_one(id, FileKind::Image, image.extent)?;
        let manifest = self.manifests.decode_image(&bytes).and_then(|manifest| {
            match manifest.version == image.version {
                true => Ok(Manifest { replay: image.replay, log_end: image.replay, ..manifest }),
                false => Err("it is of another version".into()),
            }
        });
        manifest.map_err(|problem| self.files.damaged(id, FileKind::Image, problem))
    }
}
