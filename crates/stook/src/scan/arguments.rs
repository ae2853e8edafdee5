//! The arguments of `read_csv`, `read_json` and `read_parquet`, as DuckDB spells them.

use arrow::datatypes::DataType;
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, FunctionArg, FunctionArgExpr, Value};
use stook_scan::{Format, TableOptions};

fn format_of(function: &str) -> Option<Format> {
    Some(match function.trim_end_matches("_auto") {
        "read_csv" => Format::Csv,
        "read_json" | "read_ndjson" => Format::Json,
        "read_parquet" | "parquet_scan" => Format::Parquet,
        "read_arrow" => Format::Arrow,
        "read_orc" => Format::Orc,
        _ => return None,
    })
}

pub(crate) fn is_reader(function: &str) -> bool {
    format_of(function).is_some()
}

fn text(value: &Expr) -> Option<String> {
    match value {
        Expr::Value(value) => value.value.clone().into_string(),
        Expr::Identifier(word) => Some(word.value.clone()),
        _ => None,
    }
}

fn texts(value: &Expr) -> Option<Vec<String>> {
    if let Expr::Array(list) = value {
        list.elem.iter().map(text).collect()
    } else {
        Some(vec![text(value)?])
    }
}

fn number(value: &Expr) -> Option<usize> {
    if let Expr::Value(value) = value
        && let Value::Number(digits, _) = &value.value
    {
        digits.parse().ok()
    } else {
        None
    }
}

fn flag(value: &Expr) -> Option<bool> {
    text(value).unwrap_or(value.to_string()).to_lowercase().parse().ok().or(number(value).map(|it| it != 0))
}

fn character(value: &Expr) -> Option<u8> {
    match text(value)?.as_bytes() {
        b"\\t" => Some(b'\t'),
        &[byte] if byte != b'\n' && byte != b'\r' => Some(byte),
        _ => None,
    }
}

/// The paths and the options of a call. `type_named` gives the type that SQL calls so.
pub(crate) fn read_arguments(
    function: &str,
    arguments: &[FunctionArg],
    mut options: TableOptions,
    type_named: &dyn Fn(&str) -> Result<DataType>,
) -> Result<(Vec<String>, TableOptions)> {
    options.format = format_of(function);
    let paths = match arguments.first() {
        Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(paths))) => texts(paths),
        _ => None,
    };
    let paths = paths.ok_or_else(|| {
        plan_datafusion_err!("{function} takes a path, or a list of paths, and then options")
    })?;
    for argument in &arguments[1..] {
        let (name, value) = match argument {
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => (name.value.clone(), value),
            FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp {
                left,
                op: BinaryOperator::Eq,
                right,
            })) => (left.to_string(), &**right),
            _ => return plan_err!("an option of {function} is written as name = value"),
        };
        set(&mut options, function, &name, value, type_named)?;
    }
    if options.csv.delimiter.is_some() && options.csv.delimiter == options.csv.quote.unwrap_or(Some(b'"')) {
        return plan_err!("delim and quote must differ");
    }
    Ok((paths, options))
}

fn set(
    options: &mut TableOptions,
    function: &str,
    name: &str,
    value: &Expr,
    type_named: &dyn Fn(&str) -> Result<DataType>,
) -> Result<()> {
    let takes = |what: &str| plan_datafusion_err!("the option {name} takes {what}");
    let (is_on, a_text) =
        (|| flag(value).ok_or_else(|| takes("true or false")), || text(value).ok_or_else(|| takes("a text")));
    let all_texts = || texts(value).ok_or_else(|| takes("a text or a list of texts"));
    let a_character = || character(value).ok_or_else(|| takes("one ASCII character"));
    let (is_csv, csv) = (options.format == Some(Format::Csv), &mut options.csv);
    match name {
        "filename" => {
            options.filename =
                if flag(value).is_some() { is_on()?.then(|| "filename".into()) } else { Some(a_text()?) }
        }
        "hive_partitioning" => options.ignores_partitions = !is_on()?,
        "ignore_errors" if is_csv || options.format == Some(Format::Json) => {
            options.ignores_errors = is_on()?
        }
        // What these ask for is always done.
        "union_by_name" | "auto_detect" | "sample_size" | "compression" | "parallel" => {}
        "format" if matches!(&*a_text()?, "auto" | "newline_delimited") => {}
        _ if !is_csv => return plan_err!("{function} has no option {name}"),
        "delim" | "sep" | "delimiter" => csv.delimiter = Some(a_character()?),
        "quote" => csv.quote = Some(if a_text()?.is_empty() { None } else { Some(a_character()?) }),
        "escape" if a_text()?.is_empty() || a_text()? == "\"" => {}
        "escape" => return plan_err!("a quote inside quotes can be escaped only by doubling it"),
        "header" => csv.header = Some(is_on()?),
        "skip" => csv.skip = Some(number(value).ok_or_else(|| takes("a number of lines"))?),
        "names" | "column_names" => csv.names = all_texts()?,
        "nullstr" | "null" => csv.nulls = Some(all_texts()?),
        "all_varchar" => csv.all_text = is_on()?,
        "dateformat" | "date_format" => csv.date_format = Some(a_text()?),
        "timestampformat" | "timestamp_format" => {
            csv.timestamp_format = Some(a_text()?.replace(".%f", "%.f"))
        }
        "decimal_separator" => {
            csv.decimal_separator =
                Some(character(value).filter(|it| b".,".contains(it)).ok_or_else(|| takes("'.' or ','"))?)
        }
        "encoding" => csv.encoding = Some(a_text()?),
        "types" | "dtypes" | "column_types" | "columns" => match value {
            Expr::Dictionary(fields) => {
                for field in fields {
                    let data_type = type_named(
                        &text(&field.value).ok_or_else(|| takes("the names of types, in quotes"))?,
                    )?;
                    csv.names.extend((name == "columns").then(|| field.key.value.clone()));
                    csv.named_types.push((field.key.value.clone(), data_type));
                }
            }
            _ => csv.types = all_texts()?.iter().map(|it| type_named(it)).collect::<Result<_>>()?,
        },
        _ => return plan_err!("{function} has no option {name}"),
    }
    Ok(())
}
