//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, ValueHint};
use stook::output::Format;
use stook::{MAX_THREADS, Options};

const EXAMPLES: &str = "\
Examples:
  stook \"SELECT station, avg(measure) FROM 'weather/*.parquet' GROUP BY station\"
  stook --table t=logs/ -o urls.xlsx 'SELECT url, count(*) FROM t GROUP BY url'
  stook --chart \"SELECT city, sum(amount) FROM 'sales.csv' GROUP BY 1 ORDER BY 2 DESC LIMIT 10\"
  stook \"DESCRIBE 's3://bucket/events'\"
  cut -f3 access.log | stook --no-header 'SELECT column0, count(*) FROM stdin GROUP BY 1'

With no SQL, on a terminal, stook shows a prompt.";

/// Fast, exact SQL GROUP BY over Parquet, CSV, JSON Lines, Arrow and ORC.
#[derive(Debug, Parser)]
#[command(name = "stook", version, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    pub query: QueryOptions,

    /// Print a shell's completions
    #[arg(long, value_name = "SHELL", exclusive = true)]
    pub completions: Option<clap_complete::Shell>,
}

/// What a process may use.
#[derive(Debug, Args)]
pub struct Resources {
    /// The number of threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = parse_threads)]
    threads: Option<NonZeroUsize>,

    /// The most memory to use, such as 512MB or 4GiB [default: 80% of what the process may use]
    #[arg(long, value_name = "SIZE", value_parser = stook::parse_size)]
    memory_limit: Option<usize>,

    /// The folder for what does not fit in memory [default: the system's]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    temp_dir: Option<PathBuf>,
}

impl Resources {
    /// The options of a session that keeps to them.
    pub fn options(&self) -> Options {
        let defaults = Options::default();
        Options {
            threads: self.threads.unwrap_or(defaults.threads),
            memory_limit: self.memory_limit.unwrap_or(defaults.memory_limit),
            temp_dir: self.temp_dir.clone().unwrap_or(defaults.temp_dir),
            ..defaults
        }
    }
}

/// What to run, and where its results go.
#[derive(Debug, Args)]
pub struct QueryOptions {
    /// Name a file, a folder, a glob or an address as a table
    #[arg(long = "table", value_name = "NAME=PATH", value_parser = parse_table)]
    pub(crate) tables: Vec<Table>,

    #[command(flatten)]
    pub(crate) resources: Resources,

    /// Take the first row of a CSV file for data; the columns are then column0, column1 and so on
    #[arg(long)]
    pub no_header: bool,

    /// How to write the result [default: by the extension of -o; a fitted table on a terminal; else csv]
    #[arg(long, value_parser = format_parser())]
    pub format: Option<Format>,

    /// Write the last result to a file, which is replaced only once it is whole
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Draw the last column as bars, labelled by the others
    #[arg(long, conflicts_with_all = ["format", "output"])]
    pub chart: bool,

    /// Run the statements of a file, or of standard input for -
    #[arg(short, long, value_name = "FILE", conflicts_with = "sql")]
    pub file: Option<PathBuf>,

    /// The statements to run
    pub sql: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub name: String,
    pub path: String,
}

pub fn wrong_call(message: impl std::fmt::Display) -> clap::Error {
    clap::Error::raw(
        clap::error::ErrorKind::InvalidValue,
        format!("{message}\n\nFor more information, try '--help'.\n"),
    )
}

fn format_parser() -> impl TypedValueParser<Value = Format> {
    let names = PossibleValuesParser::new(Format::NAMES.iter().map(|(_, names)| names[0]));
    names.map(|name| Format::named(&name).expect("one of the names"))
}

fn parse_table(text: &str) -> Result<Table, &'static str> {
    match text.split_once('=') {
        Some((name, path)) if !name.is_empty() && !path.is_empty() => {
            Ok(Table { name: name.into(), path: path.into() })
        }
        _ => Err("expected NAME=PATH, such as t=data/*.parquet"),
    }
}

fn parse_threads(text: &str) -> Result<NonZeroUsize, String> {
    let threads = text.parse::<NonZeroUsize>().ok().filter(|threads| threads.get() <= MAX_THREADS);
    threads.ok_or_else(|| format!("expected a number from 1 to {MAX_THREADS}"))
}
