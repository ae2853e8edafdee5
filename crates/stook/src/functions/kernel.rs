//! TEMP
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature, Volatility};
use stook_core::Function;
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    name: &'static str,
    signature: Signature,
}
impl Kernel {
    pub fn new(name: &'static str) -> Self {
        Self { name, signature: Signature::variadic_any(Volatility::Immutable) }
    }
}
impl AggregateUDFImpl for Kernel {
    fn name(&self) -> &str {
        self.name
    }
    fn signature(&self) -> &Signature {
        &self.signature
    }
    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(Function::named(self.name, types).unwrap().result)
    }
    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        todo!()
    }
}
