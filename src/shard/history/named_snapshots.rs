//! `CREATE SNAPSHOT` and `DROP SNAPSHOT`.

use std::sync::Arc;

use crate::catalog::Catalog;
use crate::error::Result;
use crate::interrupt;
use crate::proto::{Image, Manifest};
use crate::shard::Shard;
use crate::shard::maintain::{FlushScope, Maintenance};
use crate::shard::writer::{Edit, claim_writer};

/// A named snapshot keeps only the home shard, so it is refused rather than made without some tables.
fn require_no_sharded_table(catalog: &Catalog) -> Result<()> {
    let refused = catalog.tables().try_for_each(|table| table.require_unsharded("snapshots"));
    refused.map_err(|error| error.context("cannot keep the whole database; use silt backup"))
}

pub(crate) fn create_named_snapshot(shard: &Arc<Shard>, name: &str) -> Result<()> {
    require_no_sharded_table(&shard.last_catalog())?;
    let writer = claim_writer(shard)?;
    let moment = Maintenance::by(writer).flush_through(FlushScope::All)?;
    require_no_sharded_table(&moment.state.catalog)?;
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
    let image = Image { name: name.into(), time: shard.folder.store.clock().now(), ..image };
    writer.publish(Edit::AddSnapshot(image))
}

pub(crate) fn drop_named_snapshot(shard: &Arc<Shard>, name: &str) -> Result<()> {
    claim_writer(shard)?.publish(Edit::DropSnapshot(name.into()))
}
