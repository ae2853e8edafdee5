//! Completes tables, columns and paths at the prompt.

use std::collections::BTreeSet;

use rustyline::Context;
use rustyline::completion::Completer;
use stook::Session;
use stook::output::printable;

pub struct Names<'a>(pub &'a Session);

impl Names<'_> {
    /// The session's tables, their columns, and those of the files that the line names.
    fn in_reach(&self, line: &str) -> BTreeSet<String> {
        let tables = self.0.table_names();
        let parts: Vec<_> = line.split('\'').collect();
        let is_path = |pair: &&[&str]| {
            let before = pair[0].trim_end().to_lowercase();
            (before.ends_with("from") || before.ends_with("join"))
                && !pair[1].starts_with("/dev/")
                && pair[1] != "stdin"
        };
        let paths = parts
            .as_chunks::<2>()
            .0
            .iter()
            .map(|pair| &pair[..])
            .filter(is_path)
            .map(|pair| format!("'{}'", pair[1]));
        let columns = |table: String| {
            self.0.sql(&format!("FROM {table} LIMIT 0")).map(|result| result.schema().fields.to_vec())
        };
        let columns = tables.iter().map(|name| quoted(name)).chain(paths).flat_map(columns).flatten();
        columns.map(|field| field.name().clone()).chain(tables.clone()).collect()
    }
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn paths(start: &str) -> Vec<String> {
    let (folder, name) = start.split_at(start.rfind('/').map_or(0, |slash| slash + 1));
    let entries =
        std::fs::read_dir(if folder.is_empty() { "." } else { folder }).into_iter().flatten().flatten();
    let found =
        entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path().is_dir())));
    let found = found.filter(|(it, _)| it.starts_with(name));
    found
        .map(|(name, is_folder)| {
            format!("{folder}{}{}", name.replace('\'', "''"), if is_folder { "/" } else { "'" })
        })
        .collect()
}

impl Completer for Names<'_> {
    type Candidate = String;

    fn complete(&self, line: &str, at: usize, _: &Context) -> rustyline::Result<(usize, Vec<String>)> {
        let (start, mut found) =
            match line[..at].rfind('\'').filter(|_| line[..at].matches('\'').count() % 2 == 1) {
                Some(quote) => (quote + 1, paths(&line[quote + 1..at])),
                None => {
                    let start = line[..at].trim_end_matches(is_in_word).len();
                    let names = self
                        .in_reach(line)
                        .into_iter()
                        .filter(|name| name.to_lowercase().starts_with(&line[start..at].to_lowercase()));
                    (
                        start,
                        names
                            .map(|name| if name.chars().all(is_in_word) { name } else { quoted(&name) })
                            .collect(),
                    )
                }
            };
        found.retain(|text| printable(text) == **text);
        found.sort();
        Ok((start, found))
    }
}
