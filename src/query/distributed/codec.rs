//! Silt's own plan nodes, as bytes.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use prost::Message;

use super::Operator;
use super::worker::Databases;
use crate::Error;
use crate::proto::worker::Node;
use crate::query::optimize::Opaque;
use crate::query::scan::shipped::ShippedScan;

/// A worker's has the databases that it may read.
pub(super) struct Codec(pub Option<Arc<Databases>>);

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: Operator,
        out: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let scan = node.downcast_ref::<ShippedScan>().map(ShippedScan::encode).transpose()?;
        if scan.is_none() && !node.is::<Opaque>() {
            return Err(
                Error::unsupported(format!("{} cannot be sent to a worker", node.name())).into()
            );
        }
        out.extend(Node { scan }.encode_to_vec());
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Operator],
        context: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Operator> {
        match (Node::decode(bytes), inputs, &self.0) {
            (Ok(Node { scan: None }), [input], _) => Ok(Opaque::over(Arc::clone(input))),
            (Ok(Node { scan: Some(scan) }), [], Some(databases)) => {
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
