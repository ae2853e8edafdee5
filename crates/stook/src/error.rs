//! Errors as users read them.

use arrow::error::ArrowError;
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use unicode_width::UnicodeWidthChar;

/// So much of a long line of SQL is shown.
const SHOWN_CHARACTERS: usize = 100;
const SHOWN_COLUMNS: usize = 20;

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

    pub(crate) fn with_note(self, note: String) -> Self {
        Self::new(format!("{}\n{note}", self.message))
    }

    /// The error, with its line of `sql` and a mark under its place, if it has one.
    pub(crate) fn in_sql(error: DataFusionError, sql: &str) -> Self {
        let span = error
            .diagnostic()
            .and_then(|it| it.span)
            .map(|span| (span.start.line as usize, span.start.column as usize));
        let mut error = Self::from(error);
        let stated = error.message.rsplit_once(" at Line: ").and_then(|(before, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some((before.len(), (line.parse().ok()?, column.parse().ok()?)))
        });
        let Some((line, column)) = stated.map(|it| it.1).or(span) else { return error };
        let Some(text) = sql.lines().nth(line.wrapping_sub(1)) else { return error };
        error.message.truncate(stated.map_or(usize::MAX, |it| it.0));
        // An address may hold a secret.
        if text.contains("://") {
            return error.with_note(format!("at line {line}, column {column}"));
        }
        let skipped = column.saturating_sub(SHOWN_CHARACTERS / 2);
        let (label, shown) = (
            format!("line {line}: "),
            text.replace('\t', " ").chars().skip(skipped).take(SHOWN_CHARACTERS).collect::<String>(),
        );
        let indent = label.len()
            + shown
                .chars()
                .take(column.saturating_sub(skipped + 1))
                .filter_map(|it| it.width())
                .sum::<usize>();
        error.with_note(format!("{label}{shown}\n{:indent$}^", ""))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Self::from(&error)
    }
}

impl From<&DataFusionError> for Error {
    /// Keeps the cause and drops the names of the library's layers around it.
    fn from(error: &DataFusionError) -> Self {
        Self::new(match error.find_root() {
            DataFusionError::ArrowError(arrow, _) => match arrow.as_ref() {
                ArrowError::ExternalError(cause) => cause.to_string(),
                ArrowError::IoError(_, cause) => cause.to_string(),
                other => other.to_string(),
            },
            DataFusionError::ResourcesExhausted(what) => what.clone(),
            DataFusionError::SQL(parser, _) => parser
                .to_string()
                .replace("sql parser error: ", "syntax error: ")
                .replace("Expected: ", "expected ")
                .replace("found: ", "found "),
            DataFusionError::IoError(cause) => cause.to_string(),
            DataFusionError::SchemaError(error, _)
                if let SchemaError::FieldNotFound { field, valid_fields } = &**error =>
            {
                no_such_column(&field.name, valid_fields.iter().map(|column| column.name.as_str()).collect())
            }
            DataFusionError::NotImplemented(what)
                if what.starts_with("Physical plan does not support") && what.contains("Subquery") =>
            {
                "this form of subquery is not supported; write it as a join".into()
            }
            other => other.message().replace("'datafusion.public.", "'"),
        })
    }
}

fn no_such_column(name: &str, mut known: Vec<&str>) -> String {
    known.dedup();
    let distance = |other: &&&str| datafusion::common::utils::datafusion_strsim::levenshtein(name, other);
    let help = match known.iter().min_by_key(distance) {
        Some(near)
            if (1..=2.max(name.len() / 3)).contains(&distance(&near)) && distance(&near) < name.len() =>
        {
            format!("; did you mean '{near}'?")
        }
        Some(_) if known.len() <= SHOWN_COLUMNS => format!("; the columns are {}", known.join(", ")),
        _ => String::new(),
    };
    format!("there is no column '{name}'{help}")
}

/// What a panic said.
pub fn panic_message(panic: &(dyn std::any::Any + Send)) -> &str {
    panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(panic.downcast_ref::<&str>().copied())
        .unwrap_or("no message")
}

/// Carries an error of one of our crates through DataFusion.
pub(crate) fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
