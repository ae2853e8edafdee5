//! DuckDB's scalar functions that can be written in terms of DataFusion's.

use std::ops::ControlFlow;

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Expr, Value, ValueWithSpan, visit_expressions_mut};

use super::Rewriter;
use super::tree::{operand, parser};

/// A function's name, its number of arguments, and what it stands for.
const TEMPLATES: &[(&str, usize, &str)] = &[
    ("year", 1, "date_part('year', $1)"),
    ("quarter", 1, "date_part('quarter', $1)"),
    ("month", 1, "date_part('month', $1)"),
    ("week", 1, "date_part('week', $1)"),
    ("weekofyear", 1, "date_part('week', $1)"),
    ("day", 1, "date_part('day', $1)"),
    ("dayofmonth", 1, "date_part('day', $1)"),
    ("dayofweek", 1, "date_part('dow', $1)"),
    ("weekday", 1, "date_part('dow', $1)"),
    ("isodow", 1, "date_part('isodow', $1)"),
    ("isoyear", 1, "date_part('isoyear', $1)"),
    ("dayofyear", 1, "date_part('doy', $1)"),
    ("hour", 1, "date_part('hour', $1)"),
    ("minute", 1, "date_part('minute', $1)"),
    ("second", 1, "date_part('second', $1)"),
    ("epoch", 1, "date_part('epoch', $1)"),
    ("decade", 1, "date_part('year', $1) // 10"),
    ("century", 1, "(date_part('year', $1) + 99) // 100"),
    ("yearweek", 1, "date_part('isoyear', $1) * 100 + date_part('week', $1)"),
    ("dayname", 1, "to_char($1, '%A')"),
    ("monthname", 1, "to_char($1, '%B')"),
    ("last_day", 1, "(date_trunc('month', $1) + INTERVAL 1 MONTH - INTERVAL 1 DAY)::DATE"),
    ("to_years", 1, "INTERVAL 1 YEAR * $1"),
    ("to_months", 1, "INTERVAL 1 MONTH * $1"),
    ("to_days", 1, "INTERVAL 1 DAY * $1"),
    ("to_hours", 1, "INTERVAL 1 HOUR * $1"),
    ("to_minutes", 1, "INTERVAL 1 MINUTE * $1"),
    ("date_diff year", 2, "date_part('year', $2) - date_part('year', $1)"),
    ("date_diff month", 2, "(year($2) - year($1)) * 12 + month($2) - month($1)"),
    ("date_diff day", 2, "$2::DATE - $1::DATE"),
    ("date_diff hour", 2, "(floor(epoch($2) / 3600) - floor(epoch($1) / 3600))::BIGINT"),
    ("date_diff minute", 2, "(floor(epoch($2) / 60) - floor(epoch($1) / 60))::BIGINT"),
    ("date_diff second", 2, "(floor(epoch($2)) - floor(epoch($1)))::BIGINT"),
    ("if", 3, "CASE WHEN $1 THEN $2 ELSE $3 END"),
    ("sign", 1, "CASE WHEN isnan($1::DOUBLE) THEN 0 ELSE signum($1::DOUBLE)::INT END"),
    ("isfinite", 1, "abs($1::DOUBLE) < 'inf'::DOUBLE"),
    ("isinf", 1, "abs($1::DOUBLE) = 'inf'::DOUBLE"),
    ("mod", 2, "$1 % $2"),
    ("strlen", 1, "octet_length($1)"),
    ("lcase", 1, "lower($1)"),
    ("ucase", 1, "upper($1)"),
    ("prefix", 2, "starts_with($1, $2)"),
    ("suffix", 2, "ends_with($1, $2)"),
    ("regexp_matches", 2, "regexp_like($1, $2)"),
    ("strptime", 2, "to_timestamp_micros($1, $2)::TIMESTAMP"),
];

/// What a call stands for, if it is of one of these functions.
pub(super) fn expand(name: &str, arguments: &[&Expr], rewriter: &mut Rewriter) -> Result<Option<Expr>> {
    let (name, arguments) = match (name, arguments) {
        (
            "date_diff" | "datediff",
            [Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(part), .. }), rest @ ..],
        ) => (&*format!("date_diff {}", part.to_lowercase().trim_end_matches('s')), rest),
        other => other,
    };
    let Some((.., sql)) = TEMPLATES.iter().find(|it| (it.0, it.1) == (name, arguments.len())) else {
        return Ok(None);
    };
    let mut expr = parser(sql).parse_expr().expect("a valid template");
    rewriter.rewrite(&mut expr)?;
    let filled = visit_expressions_mut(&mut expr, |expr| {
        if let Expr::Value(ValueWithSpan { value: Value::Placeholder(place), .. }) = expr {
            match operand(arguments[usize::from(place.as_bytes()[1] - b'1')]) {
                Ok(argument) => *expr = argument,
                Err(error) => return ControlFlow::Break(error),
            }
        }
        ControlFlow::Continue(())
    });
    filled.break_value().map_or_else(|| operand(&expr).map(Some), Err)
}
