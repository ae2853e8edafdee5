//! The prompt.

use std::path::PathBuf;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Editor, Helper, Highlighter, Hinter};

use crate::completion::Names;
use crate::runner::Runner;
use crate::{Failure, interrupt, report};

const GREETING: &str =
    "End a statement with ; and leave with Ctrl-D. Tab completes tables, columns and paths.";
const FAREWELLS: [&str; 5] = ["exit", "quit", ".exit", ".quit", "\\q"];

#[derive(Helper, Highlighter, Hinter, rustyline::Completer)]
struct Line<'a>(#[rustyline(Completer)] Names<'a>);

fn is_farewell(text: &str) -> bool {
    FAREWELLS.contains(&text.trim().trim_end_matches(';'))
}

impl Validator for Line<'_> {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        // A word after whole statements is a statement of its own.
        let with_word = format!("{}\nx", context.input());
        let is_whole = stook::statements(&with_word)
            .last()
            .is_some_and(|(_, last)| stook::statements(&last[..last.len() - 1]).is_empty());
        Ok(if is_whole || is_farewell(context.input()) {
            ValidationResult::Valid(None)
        } else {
            ValidationResult::Incomplete
        })
    }
}

fn history_file() -> Option<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
    std::fs::create_dir_all(state.join("stook")).ok().map(|()| state.join("stook/history"))
}

pub fn run(runner: &Runner) -> Result<(), Failure> {
    let failed = |error: ReadlineError| Failure::Other(format!("cannot read from the terminal: {error}"));
    let config =
        Config::builder().completion_type(CompletionType::List).max_history_size(1000).map_err(failed)?;
    let (mut editor, history) =
        (Editor::<_, FileHistory>::with_config(config.build()).map_err(failed)?, history_file());
    editor.set_helper(Some(Line(Names(&runner.session))));
    // The prompt works without a history.
    let _ = history.as_ref().map(|file| editor.load_history(file));
    interrupt::catch();
    eprintln!("{GREETING}");
    loop {
        let text = match editor.readline("stook> ") {
            Ok(text) if is_farewell(&text) => return Ok(()),
            Ok(text) if !stook::statements(&text).is_empty() => text,
            Ok(_) | Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(failed(error)),
        };
        // An address with a secret stays off the disk.
        if !text.split('\'').any(|part| part.contains("://") && part.contains(['?', '@'])) {
            let _ = editor
                .add_history_entry(&text)
                .map(|_| history.as_ref().map(|file| editor.append_history(file)));
        }
        interrupt::forget();
        if let Err(failure) = runner.run_script(&text) {
            report(&failure.to_string());
        }
        interrupt::forget();
    }
}
