//! Times queries in a DataFusion session with and without [`stook::install`], and compares their answers.
//!
//! `cargo run --release --example datafusion -- FOLDER` takes each `NAME.parquet` there for a table, and
//! runs each `.sql` file.

use std::error::Error;
use std::path::PathBuf;
use std::time::Instant;

use stook::arrow::util::pretty::pretty_format_batches;
use stook::datafusion::prelude::{ParquetReadOptions, SessionContext};

const RUNS: usize = 5;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = std::fs::read_dir(std::env::args().nth(1).ok_or("give a folder")?)?;
    let mut paths = folder.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<PathBuf>>>()?;
    paths.sort();
    let of_kind = |kind: &'static str| {
        let paths = paths.iter().filter(move |path| path.extension().is_some_and(|it| it == kind));
        paths.filter_map(|path| Some((path.file_stem()?.to_str()?, path.to_str()?)))
    };

    let contexts = [SessionContext::new(), SessionContext::new()];
    stook::install(&contexts[1]);
    for context in &contexts {
        for (name, path) in of_kind("parquet") {
            context.register_parquet(name, path, ParquetReadOptions::default()).await?;
        }
    }

    println!("| Query | DataFusion | With stook | Ratio |\n|---|--:|--:|--:|");
    for (name, path) in of_kind("sql") {
        let (sql, mut best, mut answers) =
            (std::fs::read_to_string(path)?, [f64::MAX; 2], [const { String::new() }; 2]);
        for side in [0, 1].repeat(RUNS) {
            let start = Instant::now();
            let batches = contexts[side].sql(&sql).await?.collect().await?;
            best[side] = best[side].min(start.elapsed().as_secs_f64());
            answers[side] = pretty_format_batches(&batches)?.to_string();
        }
        if answers[0] != answers[1] {
            return Err(format!("the answers to {name} differ").into());
        }
        println!("| {name} | {:.3} | {:.3} | {:.2} |", best[0], best[1], best[0] / best[1]);
    }
    Ok(())
}
