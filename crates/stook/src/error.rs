//! Errors as users read them.

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;

/// The result of a call to stook.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a query failed. The message names the cause and, where there is one, the file.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
}

impl Error {
    pub(crate) fn new(message: impl ToString) -> Self {
        Self { message: message.to_string() }
    }
}

impl From<DataFusionError> for Error {
    /// Keeps the cause and drops the names of the library's layers around it.
    fn from(error: DataFusionError) -> Self {
        Self::new(match error.find_root() {
            DataFusionError::ArrowError(arrow, _) => match arrow.as_ref() {
                ArrowError::ExternalError(cause) => cause.to_string(),
                ArrowError::IoError(_, cause) => cause.to_string(),
                other => other.to_string(),
            },
            DataFusionError::ResourcesExhausted(what) => what.clone(),
            DataFusionError::SQL(parser, _) => parser.to_string(),
            DataFusionError::NotImplemented(what)
                if what.starts_with("Physical plan does not support") && what.contains("Subquery") =>
            {
                "this form of subquery is not supported; write it as a join".into()
            }
            other => other.message().replace("'datafusion.public.", "'"),
        })
    }
}

/// Carries an error of one of our crates through DataFusion.
pub(crate) fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
