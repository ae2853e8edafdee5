//! The `stook` command, as a function that the binary and the Python package both call.

mod arguments;
mod completion;
mod interrupt;
mod progress;
mod prompt;
mod runner;

use std::ffi::OsString;
use std::io::{self, ErrorKind, IsTerminal};
use std::panic::{self, AssertUnwindSafe};

use clap::{CommandFactory, Parser};
use stook::output::{self, printable};
use stook::{Options, Session};

use arguments::Arguments;
pub use arguments::{QueryOptions, Resources};
pub use interrupt::catch as catch_interrupts;
use runner::Runner;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Why the command stops early.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// A statement has failed.
    #[error(transparent)]
    Query(#[from] stook::Error),
    /// A result cannot be written.
    #[error(transparent)]
    Output(#[from] output::Error),
    /// The arguments are wrong, or ask for help.
    #[error(transparent)]
    Call(#[from] clap::Error),
    /// Anything else.
    #[error("{0}")]
    Other(String),
}

/// Runs the command, given its name and its arguments. Returns its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    exit_status(|| run(Arguments::try_parse_from(arguments)?))
}

/// Runs a command, and reports its failure or its panic.
pub fn exit_status(command: impl FnOnce() -> Result<(), Failure>) -> u8 {
    silence_panics();
    let outcome = panic::catch_unwind(AssertUnwindSafe(command));
    match outcome.unwrap_or_else(|cause| {
        Err(Failure::Other(format!("internal error: {}", stook::panic_message(&*cause))))
    }) {
        Ok(()) => 0,
        Err(Failure::Call(error)) => {
            let _ = error.print();
            error.exit_code() as u8
        }
        // The reader has all that it wants.
        Err(Failure::Output(output::Error::Write(error))) if error.kind() == ErrorKind::BrokenPipe => 0,
        Err(failure) => {
            interrupt::die_if_interrupted();
            report(&failure.to_string());
            1
        }
    }
}

/// Every panic is caught and becomes an error with its own message, as on a damaged file.
pub fn silence_panics() {
    panic::set_hook(Box::new(|_| {}));
}

fn report(message: &str) {
    let lines: Vec<_> = message.lines().map(printable).collect();
    eprintln!("stook: {}", lines.join("\n"));
}

fn run(arguments: Arguments) -> Result<(), Failure> {
    if let Some(shell) = arguments.completions {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Arguments::command(), "stook", &mut script);
        return Ok(io::Write::write_all(&mut io::stdout(), &script).map_err(output::Error::from)?);
    }
    query(&arguments.query, Session::new)
}

/// Runs the statements, or the prompt, in the session that `start` makes.
pub fn query(
    arguments: &QueryOptions,
    start: impl FnOnce(Options) -> stook::Result<Session>,
) -> Result<(), Failure> {
    let script = match (&arguments.sql, &arguments.file) {
        (Some(sql), _) => sql.clone(),
        (_, Some(path)) => {
            let text = if path.as_os_str() == "-" {
                io::read_to_string(io::stdin())
            } else {
                std::fs::read_to_string(path)
            };
            text.map_err(|cause| Failure::Other(format!("cannot read '{}': {cause}", path.display())))?
        }
        _ if io::stdin().is_terminal() && arguments.output.is_none() => {
            return prompt::run(&Runner::new(arguments, start)?);
        }
        _ => return Err(arguments::wrong_call("give the SQL to run, or -f FILE").into()),
    };
    Runner::new(arguments, start)?.run_script(script.trim_start_matches('\u{feff}'))
}
