//! Expressions that often come before a GROUP BY, and that Arrow's kernels compute slowly.

mod arithmetic;
mod choose;
mod text;

pub use arithmetic::Arithmetic;
pub use choose::{by_codes, choose};
pub use text::{change_case, contains, lengths, substrings};
