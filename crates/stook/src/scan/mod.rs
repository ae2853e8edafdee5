//! Files and Arrow data as DataFusion tables.

mod arguments;
mod catalog;
mod exec;
mod files;
mod frame;
mod prune;
mod shares;

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::error::Result;

pub(crate) use arguments::{is_reader, read_arguments};
pub(crate) use catalog::{Binding, Catalog, FileSettings, Survey};
pub(crate) use exec::ScanExec;
pub(crate) use frame::Frame;
pub use shares::SharedScan;

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// One pass over some rows. Each call gives another thread its share of them.
type Pass = Arc<dyn Fn() -> Batches + Send + Sync>;

/// What a [`ScanExec`] reads. Its columns may come in any layout of their values.
trait Rows: Debug + Send + Sync {
    fn pass(&self, unchecked_text: Option<usize>) -> Pass;
    fn expected_rows(&self) -> Option<usize>;
    /// For `EXPLAIN`.
    fn describe(&self) -> String;
    fn shares(&self) -> Option<&shares::Shares> {
        None
    }
}

/// Names are planned in lower case.
fn in_lower_case(schema: &Schema) -> SchemaRef {
    let lower =
        schema.fields.iter().map(|field| field.as_ref().clone().with_name(field.name().to_lowercase()));
    Arc::new(Schema::new(lower.collect::<Vec<_>>()))
}
