//! Calls that DuckDB spells otherwise than we plan them.

use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, Ident,
    UnaryOperator, Value, ValueWithSpan,
};

use super::tree::{call, text};

/// The codes of `strftime` that DataFusion spells otherwise.
const TIME_CODES: &[(&str, &str)] =
    &[("%f", "%6f"), ("%g", "%3f"), ("%n", "%9f"), ("%c", "%F %T"), ("%x", "%F")];

pub(super) fn respell(function: &mut Function) {
    let name = function.name.to_string();
    let FunctionArguments::List(list) = &mut function.args else { return };
    let is_quantile = name.starts_with("quantile") || name.starts_with("percentile_");
    if is_quantile || name == "count" || name.starts_with("approx_") {
        // DataFusion would take the keys of an ORDER BY for more arguments.
        let order =
            list.clauses.extract_if(.., |clause| matches!(clause, FunctionArgumentClause::OrderBy(_))).last();
        match (order, &mut list.args[..]) {
            (Some(FunctionArgumentClause::OrderBy(keys)), [_]) if is_quantile => function.within_group = keys,
            (
                Some(FunctionArgumentClause::OrderBy(keys)),
                [_, FunctionArg::Unnamed(FunctionArgExpr::Expr(fraction))],
            ) if is_quantile && keys[0].options.asc == Some(false) => {
                count_from_the_top(fraction);
            }
            _ => {}
        }
    }
    let new_name = match (name.as_str(), &function.within_group[..]) {
        (
            "mode" | "percentile_cont" | "percentile_disc" | "quantile_cont" | "quantile_disc" | "quantile",
            [order],
        ) => {
            if order.options.asc == Some(false)
                && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(fraction))] = &mut list.args[..]
            {
                count_from_the_top(fraction);
            }
            list.args.insert(0, FunctionArg::Unnamed(order.expr.clone().into()));
            let order = std::mem::take(&mut function.within_group);
            if name == "mode" && order[0].options.asc == Some(false) {
                list.clauses.push(FunctionArgumentClause::OrderBy(order));
            }
            name.replace("percentile", "quantile")
        }
        ("strftime", _) => {
            // DuckDB takes the format first or last.
            if list.args.first_mut().and_then(text_of).is_some() {
                list.args.reverse();
            }
            let Some(format) = list.args.last_mut().and_then(text_of) else { return };
            let respell = |part: &str| {
                TIME_CODES.iter().fold(part.to_owned(), |part, (theirs, ours)| part.replace(theirs, ours))
            };
            *format = format.split("%%").map(respell).collect::<Vec<_>>().join("%%");
            "to_char".into()
        }
        ("reservoir_quantile", _) => {
            list.args.truncate(2);
            "approx_quantile".into()
        }
        ("grouping_id", _) => "grouping".into(),
        _ => return,
    };
    function.name = Ident::new(new_name).into();
}

fn text_of(argument: &mut FunctionArg) -> Option<&mut String> {
    match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(ValueWithSpan {
            value: Value::SingleQuotedString(text),
            ..
        }))) => Some(text),
        _ => None,
    }
}

/// A negative fraction counts from the greatest value. As a float, even zero has a sign.
fn count_from_the_top(fraction: &mut Expr) {
    match fraction {
        Expr::Array(list) => list.elem.iter_mut().for_each(count_from_the_top),
        _ => {
            let double = call("arrow_cast", [fraction.clone(), text("Float64")]);
            *fraction = Expr::UnaryOp { op: UnaryOperator::Minus, expr: Box::new(double) };
        }
    }
}
