//! Runs a query over files: `cargo run --release --example session`.

use stook::arrow::util::pretty::print_batches;
use stook::{Options, Session};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let session = Session::new(Options { memory_limit: 1 << 30, ..Options::default() })?;
    let query = session.query("SELECT station, avg(measure) FROM t GROUP BY station ORDER BY 2 LIMIT 3");
    let batches: Vec<_> = query.table("t", "samples/*.parquet").run()?.collect::<Result<_, _>>()?;
    Ok(print_batches(&batches)?)
}
