//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{Parser, ValueEnum};

const EXAMPLES: &str = "\
Examples:
  stook \"SELECT station, avg(measure) FROM 'weather/*.parquet' GROUP BY station\"
  stook --table t=logs/ --format csv 'SELECT url, count(*) FROM t GROUP BY url'";

/// More threads than this are a slip of the hand, and would exhaust the machine.
const MAX_THREADS: usize = 4096;

/// Fast, exact SQL GROUP BY over Parquet files.
#[derive(Debug, Parser)]
#[command(name = "stook", version, after_help = EXAMPLES)]
pub struct Arguments {
    /// Name a file, a folder or a glob as a table
    #[arg(long = "table", value_name = "NAME=PATH", value_parser = parse_table)]
    pub tables: Vec<Table>,

    /// The number of threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = parse_threads)]
    pub threads: Option<NonZeroUsize>,

    /// The most memory to use, such as 512MB or 4GiB [default: 80% of what the process may use]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub memory_limit: Option<usize>,

    /// The folder for what does not fit in memory [default: the system's]
    #[arg(long, value_name = "DIR")]
    pub temp_dir: Option<PathBuf>,

    /// How to write the result [default: table on a terminal, else csv]
    #[arg(long)]
    pub format: Option<Format>,

    /// The statement to run
    pub sql: String,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub name: String,
    pub path: String,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Format {
    /// Aligned columns, for reading
    Table,
    /// Comma-separated values with a header
    Csv,
    /// An Arrow IPC stream
    Arrow,
}

fn parse_table(text: &str) -> Result<Table, &'static str> {
    match text.split_once('=') {
        Some((name, path)) if !name.is_empty() && !path.is_empty() => {
            Ok(Table { name: name.into(), path: path.into() })
        }
        _ => Err("expected NAME=PATH, such as t=data/*.parquet"),
    }
}

fn parse_size(text: &str) -> Result<usize, &'static str> {
    let size = text.parse::<ByteSize>().ok().filter(|size| *size >= ByteSize::mb(1));
    size.map(|size| size.as_u64() as usize).ok_or("expected a size of at least 1MB, such as 512MB or 4GiB")
}

fn parse_threads(text: &str) -> Result<NonZeroUsize, String> {
    let threads = text.parse::<NonZeroUsize>().ok().filter(|threads| threads.get() <= MAX_THREADS);
    threads.ok_or_else(|| format!("expected a number from 1 to {MAX_THREADS}"))
}
