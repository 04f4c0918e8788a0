//! Silt's own plan nodes, as bytes.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use prost::Message;

use super::Physical;
use super::databases::Databases;
use crate::error::Error;
use crate::execute::batches::scan::shipped::ShippedScan;
use crate::execute::batches::workarounds::opaque::{Hidden, Opaque};
use crate::execute::batches::workarounds::sort_batches::TrimBatches;
use crate::proto::worker::Node;
use crate::proto::worker::node::Passage;

/// Encodes and decodes those nodes. Only a worker decodes scans, in the databases that it holds.
pub(super) struct Codec(pub Option<Arc<Databases>>);

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: Physical,
        out: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let scan = node.downcast_ref::<ShippedScan>().map(ShippedScan::encode).transpose()?;
        let passage = match node.downcast_ref::<Opaque>().map(|opaque| opaque.hidden) {
            Some(Hidden::Everything) => Passage::HideEverything,
            Some(Hidden::UniqueKeys) => Passage::HideUniqueKeys,
            None if node.is::<TrimBatches>() => Passage::TrimBatches,
            None if scan.is_some() => Passage::default(),
            None => {
                return Err(Error::unsupported(format!(
                    "{} cannot be sent to a worker",
                    node.name()
                ))
                .into());
            }
        };
        out.extend(Node { scan, passage: passage.into() }.encode_to_vec());
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Physical],
        context: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Physical> {
        match (Node::decode(bytes), inputs, &self.0) {
            (Ok(node @ Node { scan: None, .. }), [input], _) => Ok(match node.passage() {
                Passage::HideEverything => Opaque::hiding(Hidden::Everything, Arc::clone(input)),
                Passage::HideUniqueKeys => Opaque::hiding(Hidden::UniqueKeys, Arc::clone(input)),
                Passage::TrimBatches => Arc::new(TrimBatches(Arc::clone(input))),
            }),
            (Ok(Node { scan: Some(scan), .. }), [], Some(databases)) => {
                let open = databases.at(&scan.location)?;
                Ok(Arc::new(ShippedScan::decode(scan, open, context)?))
            }
            _ => Err(Error::invalid("a plan has a malformed node").into()),
        }
    }
}

impl fmt::Debug for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Codec")
    }
}
