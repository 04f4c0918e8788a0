//! `CREATE SNAPSHOT` and `DROP SNAPSHOT`.

use std::sync::Arc;

use crate::error::Result;
use crate::interrupt;
use crate::proto::{Image, Manifest};
use crate::shard::Shard;
use crate::shard::maintain::{FlushScope, Maintenance};
use crate::shard::writer::{Edit, claim_writer};

/// Keeps the shard as it is now. `named` has what the image says beside that.
pub(crate) fn create_named_snapshot(shard: &Arc<Shard>, named: Image) -> Result<()> {
    let writer = claim_writer(shard)?;
    let moment = Maintenance::by(writer).flush_through(FlushScope::All)?;
    // Under the chain, clean-up cannot take a bitmap or a part that background work replaces.
    let chain = interrupt::lock(&writer.chain)?;
    let mut manifest = moment.state.encode(moment.version, Manifest::clone(&chain.newest));
    let runs =
        manifest.storages.iter_mut().flat_map(|s| s.base.iter_mut().chain(&mut s.generations));
    for file in runs.flat_map(|run| &mut run.files) {
        file.dead.take_if(|dead| dead.mark > moment.version.0);
    }
    let _named: Vec<_> =
        manifest.files().into_iter().map(|(id, _)| shard.folder.files.hold(id)).collect();
    drop(chain);
    let (image, _hold) = shard.folder.write_image(manifest)?;
    let Image { name, members, part, .. } = named;
    let image = Image { name, members, part, time: shard.folder.store.clock().now(), ..image };
    writer.publish(Edit::AddSnapshot(image))
}

pub(crate) fn drop_named_snapshot(shard: &Arc<Shard>, name: &str) -> Result<()> {
    claim_writer(shard)?.publish(Edit::DropSnapshot(name.into()))
}
