//! The `stook` command: runs one SQL statement and writes its result.

mod arguments;
mod output;

use std::io::{self, ErrorKind};
use std::panic;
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
    #[error("internal error: {0}")]
    Internal(String),
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    // A panic that is caught, as on a damaged file, has its own message; any other is shown below.
    panic::set_hook(Box::new(|_| {}));
    match panic::catch_unwind(|| run(arguments))
        .unwrap_or_else(|cause| Err(Failure::Internal(describe(&*cause))))
    {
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

fn describe(panic: &dyn std::any::Any) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    text.unwrap_or("no message").into()
}

fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut options = Options::default();
    options.threads = arguments.threads.unwrap_or(options.threads);
    options.memory_limit = arguments.memory_limit.unwrap_or(options.memory_limit);
    options.temp_dir = arguments.temp_dir.unwrap_or(options.temp_dir);
    let session = Session::new(options)?;
    for table in &arguments.tables {
        session.add_table(&table.name, &table.path)?;
    }
    output::write(session.sql(&arguments.sql)?, arguments.format)
}
