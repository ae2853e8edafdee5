//! What a caller may say about files, and about how to read them.

use arrow::datatypes::DataType;
use fearless_simd::Level;

use crate::Format;

/// What is known of a table's files. Whatever is left out is found from them.
#[derive(Clone, Debug, Default)]
pub struct TableOptions {
    /// The format of every file.
    pub format: Option<Format>,
    /// The name of a column to add, which holds each row's file.
    pub filename: Option<String>,
    /// Whether `key=value` folders are only folders, and no columns.
    pub ignores_partitions: bool,
    /// Whether a bad row of a text file is skipped and counted, and not an error.
    pub ignores_errors: bool,
    /// For CSV files.
    pub csv: CsvOptions,
}

/// How CSV files are written.
#[derive(Clone, Debug, Default)]
pub struct CsvOptions {
    /// An ASCII character.
    pub delimiter: Option<u8>,
    /// An ASCII character, or `Some(None)` if nothing is quoted.
    pub quote: Option<Option<u8>>,
    /// Whether the first row names the columns.
    pub header: Option<bool>,
    /// The lines to pass over at the start.
    pub skip: Option<usize>,
    /// Names for the first columns.
    pub names: Vec<String>,
    /// Types for the first columns.
    pub types: Vec<DataType>,
    /// Types by the name of their column.
    pub named_types: Vec<(String, DataType)>,
    /// Whether the columns with no given type are text.
    pub all_text: bool,
    /// What stands for NULL, in place of an empty field.
    pub nulls: Option<Vec<String>>,
    /// A `strftime` format.
    pub date_format: Option<String>,
    /// A `strftime` format.
    pub timestamp_format: Option<String>,
    /// A point or a comma.
    pub decimal_separator: Option<u8>,
    /// A label of the WHATWG Encoding Standard.
    pub encoding: Option<String>,
}

/// How to read.
#[derive(Clone, Copy, Debug)]
pub struct ReadOptions {
    /// The most rows in a batch of a binary format.
    pub batch_rows: usize,
    /// A large row group is cut into parts of at least this many rows. Each part reads the
    /// dictionaries again and shares a page with its neighbour.
    pub least_part_rows: usize,
    /// The least bytes of a text file that a thread takes at once. They should stay in the L2 cache.
    pub block_bytes: usize,
    /// The vector instructions to use.
    pub simd: Level,
    /// A text column, among those read, that may come as binary: its reader will check the UTF-8.
    pub unchecked_text: Option<usize>,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            batch_rows: 32768,
            least_part_rows: 1 << 16,
            block_bytes: 256 << 10,
            simd: Level::new(),
            unchecked_text: None,
        }
    }
}
