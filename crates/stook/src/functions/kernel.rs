//! One of the core's aggregates as a DataFusion function.

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::plan_datafusion_err;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, ReversedUDAF, Signature, TypeSignature, Volatility,
};
use stook_core::Function;

use super::one_group::{OneGroup, Sliding};

/// Our operator runs the core's function directly. The accumulators here serve windows, so that
/// their answers are the same.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    name: &'static str,
    aliases: Vec<String>,
    signature: Signature,
}

impl Kernel {
    pub fn new(name: &'static str, aliases: &[&str]) -> Self {
        let aliases = aliases.iter().map(|&alias| alias.into()).collect();
        Self {
            name,
            aliases,
            signature: Signature::one_of(
                vec![TypeSignature::Nullary, TypeSignature::VariadicAny],
                Volatility::Immutable,
            ),
        }
    }

    fn function(&self, arguments: &[DataType]) -> Result<Function> {
        Function::named(self.name, arguments).ok_or_else(|| {
            let types: Vec<_> = arguments
                .iter()
                .map(|it| if it.is_string() { "text".into() } else { it.to_string() })
                .collect();
            plan_datafusion_err!("there is no aggregate {}({})", self.name, types.join(", "))
        })
    }

    fn bound(&self, arguments: &[FieldRef], is_distinct: bool) -> Result<Function> {
        let function =
            self.function(&arguments.iter().map(|field| field.data_type().clone()).collect::<Vec<_>>())?;
        Ok(if is_distinct { function.distinct() } else { function })
    }
}

impl AggregateUDFImpl for Kernel {
    fn name(&self) -> &str {
        self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(self.function(arguments)?.result)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let state = self.bound(args.input_fields, args.is_distinct)?.state.into_iter().enumerate();
        Ok(state
            .map(|(index, data_type)| Field::new(format!("{}[{index}]", args.name), data_type, true).into())
            .collect())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(OneGroup::new(self.bound(args.expr_fields, args.is_distinct)?)?))
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Sliding::new(self.bound(args.expr_fields, args.is_distinct)?)))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }
}
