//! The `stook` command: runs one SQL statement and writes its result.

mod arguments;
mod output;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use clap::Parser;
use stook::{Options, Session};

use arguments::Arguments;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Why the command stops early.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Query(#[from] stook::Error),
    #[error("cannot write the result: {0}")]
    Output(#[from] io::Error),
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has all that it wants.
        Err(Failure::Output(error)) if error.kind() == ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(failure) => {
            let lines: Vec<_> =
                failure.to_string().lines().map(|line| output::printable(line).into_owned()).collect();
            eprintln!("stook: {}", lines.join("\n"));
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut options = Options::default();
    options.threads = arguments.threads.unwrap_or(options.threads);
    let session = Session::new(options)?;
    for table in &arguments.tables {
        session.add_table(&table.name, &table.path)?;
    }
    output::write(session.sql(&arguments.sql)?, arguments.format)
}
