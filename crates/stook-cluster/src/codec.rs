//! Our operators as bytes in a plan.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::common::{exec_err, internal_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::aggregates::{AggregateExec, PhysicalGroupBy};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::physical_plan::from_proto::parse_physical_expr;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use datafusion_proto::protobuf;
use prost::Message;
use stook::cluster::{Format, Host, Operator, Ranking, SharedScan, SharedStep};

/// Starts an operator of ours. No message of Ballista's can, as no field has the number 0.
const OURS: &[u8] = b"\0";

/// Plans and shuffled state have no format that lasts, so all processes must be of one version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Message)]
struct Node {
    #[prost(string, tag = 1)]
    version: String,
    #[prost(message, optional, tag = 2)]
    scan: Option<Scan>,
    #[prost(message, optional, tag = 3)]
    step: Option<Step>,
}

#[derive(Clone, PartialEq, Message)]
struct Scan {
    #[prost(uint32, tag = 1)]
    format: u32,
    #[prost(message, required, tag = 2)]
    in_files: protobuf::Schema,
    #[prost(uint64, repeated, tag = 3)]
    chosen: Vec<u64>,
    #[prost(message, required, tag = 4)]
    schema: protobuf::Schema,
    #[prost(message, optional, tag = 5)]
    filter: Option<protobuf::PhysicalExprNode>,
    #[prost(uint64, optional, tag = 6)]
    rows_per_file: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
struct Step {
    #[prost(bytes, tag = 1)]
    first: Vec<u8>,
    #[prost(bool, tag = 2)]
    is_final: bool,
    /// Empty, or the aggregate, whether it descends, and the count.
    #[prost(uint64, repeated, tag = 3)]
    ranking: Vec<u64>,
    /// DataFusion's encoding loses grouping sets if none has a key.
    #[prost(uint64, tag = 4)]
    sets: u64,
}

#[derive(Debug)]
pub struct Codec {
    host: Arc<Host>,
    ballista: BallistaPhysicalExtensionCodec,
}

fn damaged(cause: impl fmt::Display) -> DataFusionError {
    internal_datafusion_err!("a plan cannot be decoded: {cause}")
}

impl Codec {
    pub fn new(host: Arc<Host>) -> Arc<Self> {
        Arc::new(Self { host, ballista: BallistaPhysicalExtensionCodec::default() })
    }

    fn encode_scan(&self, scan: SharedScan) -> Result<Scan> {
        Ok(Scan {
            format: scan.format as u32,
            in_files: scan.in_files.as_ref().try_into()?,
            chosen: scan.chosen.iter().map(|&column| column as u64).collect(),
            schema: scan.schema.as_ref().try_into()?,
            filter: scan.filter.map(|filter| serialize_physical_expr(&filter, self)).transpose()?,
            rows_per_file: scan.rows_per_file.map(|rows| rows as u64),
        })
    }

    fn decode_scan(&self, scan: Scan, context: &TaskContext) -> Result<SharedScan> {
        let schema = SchemaRef::new(Schema::try_from(&scan.schema)?);
        Ok(SharedScan {
            format: Format::ALL
                .into_iter()
                .find(|&it| it as u32 == scan.format)
                .ok_or_else(|| damaged("a format"))?,
            in_files: Arc::new(Schema::try_from(&scan.in_files)?),
            chosen: scan.chosen.iter().map(|&column| column as usize).collect(),
            filter: scan
                .filter
                .map(|filter| parse_physical_expr(&filter, context, &schema, self))
                .transpose()?,
            rows_per_file: scan.rows_per_file.map(|rows| rows as usize),
            schema,
        })
    }

    fn encode_step(&self, SharedStep { first, is_final, ranking }: SharedStep) -> Result<Step> {
        let sets = first.group_expr().groups().len() as u64;
        let no_rows = Arc::new(EmptyExec::new(first.input().schema()));
        let first = replace_children_if_necessary(first, vec![no_rows])?;
        let numbers = |it: Ranking| vec![it.aggregate as u64, it.descending.into(), it.count as u64];
        let first = physical_plan_to_bytes_with_extension_codec(first, self)?.into();
        Ok(Step { first, is_final, sets, ranking: ranking.map_or(Vec::new(), numbers) })
    }

    fn decode_step(&self, step: Step, context: &TaskContext) -> Result<SharedStep> {
        let first = physical_plan_from_bytes_with_extension_codec(&step.first, context, self)?;
        let mut first =
            first.downcast_ref::<AggregateExec>().ok_or_else(|| damaged("an aggregation"))?.clone();
        if first.group_expr().has_grouping_set() && first.group_expr().expr().is_empty() {
            let sets =
                PhysicalGroupBy::new(Vec::new(), Vec::new(), vec![Vec::new(); step.sets as usize], true);
            let (calls, filters, input) =
                (first.aggr_expr().into(), first.filter_expr().to_vec(), first.input());
            first = AggregateExec::try_new(
                *first.mode(),
                sets,
                calls,
                filters,
                Arc::clone(input),
                input.schema(),
            )?;
        }
        let ranking = step.ranking.first_chunk().map(|&[aggregate, descending, count]| Ranking {
            aggregate: aggregate as usize,
            descending: descending != 0,
            count: count as usize,
        });
        Ok(SharedStep { first: Arc::new(first), is_final: step.is_final, ranking })
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        out: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let (scan, step) = match Operator::of(plan.as_ref()) {
            Some(Operator::Scan(scan)) => (Some(self.encode_scan(scan)?), None),
            Some(Operator::Step(step)) => (None, Some(self.encode_step(step)?)),
            None => return self.ballista.try_encode(plan, out, converter),
        };
        out.extend([OURS, &Node { version: VERSION.into(), scan, step }.encode_to_vec()].concat());
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (Some(bytes), [input]) = (bytes.strip_prefix(OURS), inputs) else {
            return self.ballista.try_decode(bytes, inputs, context, converter);
        };
        let operator = match Node::decode(bytes).map_err(damaged)? {
            Node { version, .. } if version != VERSION => {
                return exec_err!(
                    "the client is stook-cluster {version}, and a part of the cluster {VERSION}"
                );
            }
            Node { scan: Some(scan), .. } => Operator::Scan(self.decode_scan(scan, context)?),
            Node { step, .. } => Operator::Step(self.decode_step(step.unwrap_or_default(), context)?),
        };
        operator.over(Arc::clone(input), &self.host)
    }
}
