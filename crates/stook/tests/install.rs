//! A DataFusion session gives the same answers with our operator as without it.

use stook::arrow::util::pretty::pretty_format_batches;
use stook::datafusion::error::Result;
use stook::datafusion::prelude::SessionContext;

const AGGREGATES: &[&str] = &[
    "count(i)",
    "sum(i)",
    "sum(d)",
    "avg(d)",
    "avg(i)",
    "min(d)",
    "max(s)",
    "bit_xor(i)",
    "bool_and(i > 9)",
    "round(stddev(i), 3)",
    "sum(DISTINCT d)",
    "first_value(s ORDER BY i)",
];

async fn answer(context: &SessionContext, sql: &str) -> Result<String> {
    Ok(pretty_format_batches(&context.sql(sql).await?.collect().await?)?.to_string())
}

#[tokio::test]
async fn answers_stay_the_same() -> Result<()> {
    let (plain, ours) = (SessionContext::new(), SessionContext::new());
    stook::install(&ours);
    let table =
        "SELECT value AS i, (value % 97)::DECIMAL(9,2) AS d, (value % 13)::TEXT AS s FROM range(20000)";
    // The second filter leaves some groups with no value, and the third all.
    for filter in ["", "FILTER (WHERE i % 3 = 0)", "FILTER (WHERE i < 0)"] {
        let filtered = |call: &&str| match call.strip_suffix(", 3)") {
            Some(inner) => format!("{inner} {filter}, 3)"),
            None => format!("{call} {filter}"),
        };
        let calls = AGGREGATES.iter().map(filtered).collect::<Vec<_>>().join(", ");
        for keys in ["i % 3", "s, nullif(i % 3, 1)", "i % 6000", "ROLLUP (s, d)", "()"] {
            let sql = format!("SELECT {calls} FROM ({table}) GROUP BY {keys}").replace(" GROUP BY ()", "");
            let lines = |text: String| {
                let mut lines: Vec<_> = text.lines().map(String::from).collect();
                lines.sort();
                lines
            };
            assert_eq!(lines(answer(&ours, &sql).await?), lines(answer(&plain, &sql).await?), "{sql}");
            assert!(answer(&ours, &format!("EXPLAIN {sql}")).await?.contains("StookGroupBy"));
        }
    }
    Ok(())
}
