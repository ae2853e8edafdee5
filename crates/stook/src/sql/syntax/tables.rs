//! Gives each call of `read_csv` and its like, and each address, a plain name in the query's catalog.
//!
//! DataFusion's table functions take no named options, and its plans would show an address's secrets.

use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, plan_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::ExprSchemable;
use datafusion::sql::sqlparser::ast::{
    CastKind, Expr, ExprWithAlias, TableFactor, Value, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::DuckDbDialect;
use datafusion::sql::sqlparser::parser::Parser;
use stook_scan::{is_url, without_secrets};

use super::flow;
use super::tree::quoted;
use crate::scan::{Catalog, is_reader, read_arguments};

pub(in crate::sql) fn name_tables(
    node: &mut impl VisitMut,
    state: &SessionState,
    catalog: &Catalog,
) -> Result<()> {
    node.visit(&mut Namer { state, catalog, count: 0 }).break_value().map_or(Ok(()), Err)
}

struct Namer<'a> {
    state: &'a SessionState,
    catalog: &'a Catalog,
    count: usize,
}

impl Namer<'_> {
    fn name(&mut self, table: &mut TableFactor) -> Result<()> {
        let TableFactor::Table { name, args, .. } = table else { return Ok(()) };
        let Some(word) = name.0[0].as_ident().filter(|_| name.0.len() == 1) else { return Ok(()) };
        let options = self.catalog.settings.options.clone();
        let (paths, options) = match args.take_if(|_| is_reader(&word.value)) {
            Some(call) => read_arguments(&word.value, &call.args, options, &|name| self.type_named(name))?,
            None if is_url(&word.value) => (vec![word.value.clone()], options),
            None => return Ok(()),
        };
        self.count += 1;
        let plain = format!("{} #{}", without_secrets(&word.value), self.count);
        *name = quoted(&plain).into();
        self.catalog.add(&plain, &paths, options)
    }

    fn type_named(&self, name: &str) -> Result<DataType> {
        let plan = || -> Result<_> {
            let data_type =
                Parser::new(&DuckDbDialect).try_with_sql(&name.to_lowercase())?.parse_data_type()?;
            let mut expr = Expr::Cast {
                kind: CastKind::Cast,
                expr: Box::new(Expr::value(Value::Null)),
                data_type,
                array: false,
                format: None,
            };
            super::rewrite(&mut expr, self.state)?;
            let schema = DFSchema::empty();
            self.state
                .create_logical_expr_from_sql_expr(ExprWithAlias { expr, alias: None }, &schema)?
                .get_type(&schema)
        };
        match plan() {
            // Arrow's nanoseconds end in the year 2262.
            Ok(DataType::Timestamp(_, zone)) => {
                Ok(DataType::Timestamp(arrow::datatypes::TimeUnit::Microsecond, zone))
            }
            planned => planned.map_err(|_| plan_datafusion_err!("there is no type {name}")),
        }
    }
}

impl VisitorMut for Namer<'_> {
    type Break = DataFusionError;

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Self::Break> {
        flow(self.name(table))
    }
}
