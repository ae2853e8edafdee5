//! Errors on their way between processes.

use std::error::Error;

use ballista_core::error::BallistaError;
use datafusion::error::DataFusionError;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use stook_cli::Failure;

/// Ballista reports a task's error as a debug dump. Our message travels inside it, between these.
const MARKS: (&str, &str) = ("stook<", ">");

/// Ballista recovers from a lost shuffle file by running every task of the stage that reads it again, but
/// keeps the output of those that had finished, whose rows then count twice. So such a stage fails, with
/// this or with [`FETCH_FAILED`], and the client starts the job anew. Stages that read files are retried rightly.
pub const ROLLED_BACK: &str = "stook: a stage was rolled back";
const FETCH_FAILED: &str = "has failed 1 times";

/// Whether a job failed because an executor was lost.
pub fn is_worth_retrying(report: &str) -> bool {
    !report.contains(MARKS.0) && [ROLLED_BACK, FETCH_FAILED].iter().any(|it| report.contains(it))
}

/// The innermost cause, which is the one that says what happened.
pub fn cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

pub fn of<E: Error + 'static>(what: impl std::fmt::Display) -> impl FnOnce(E) -> Failure {
    move |error| Failure::Other(format!("{what}: {}", cause(&error)))
}

/// A task's error, in a form that [`unwrapped`] finds. A failed fetch stays as it is, for Ballista to see.
pub fn wrapped(error: DataFusionError) -> DataFusionError {
    let mut root = error.find_root();
    while let DataFusionError::External(cause) = root {
        match cause.downcast_ref() {
            Some(BallistaError::DataFusionError(inner)) => root = inner.find_root(),
            Some(BallistaError::FetchFailed(..)) => return error,
            _ => break,
        }
    }
    let message = stook::Error::from(root).to_string();
    let message = message.trim_start_matches("Arrow error: ");
    DataFusionError::Execution(format!(
        "{}{}{}",
        MARKS.0,
        utf8_percent_encode(message, NON_ALPHANUMERIC),
        MARKS.1
    ))
}

/// The error that made a job fail.
pub fn unwrapped(report: &str) -> DataFusionError {
    match report.split_once(MARKS.0).and_then(|(_, rest)| rest.split_once(MARKS.1)) {
        Some((message, _)) => {
            DataFusionError::Execution(percent_decode_str(message).decode_utf8_lossy().into())
        }
        None => outside(format!("the job failed: {}", report.trim())),
    }
}

/// An error that has nothing to do with the query's files, so that the session does not examine them.
pub fn outside(message: String) -> DataFusionError {
    DataFusionError::IoError(std::io::Error::other(message))
}
