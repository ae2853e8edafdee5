//! Runs statements, and sends each result where the arguments say.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::ops::ControlFlow;
use std::os::fd::AsFd;
use std::path::PathBuf;

use stook::output::{self, Format, Preview, Rows, Settings};
use stook::{Options, QueryResult, Session};

use crate::arguments::{QueryOptions, wrong_call};
use crate::progress::Bar;
use crate::{Failure, interrupt, report};

const BUFFER_BYTES: usize = 1 << 16;
const CHART_WIDTH: usize = 80;

pub struct Runner {
    pub session: Session,
    format: Option<Format>,
    file: Option<(PathBuf, Format)>,
    draws_chart: bool,
}

impl Runner {
    pub fn new(
        arguments: &QueryOptions,
        start: impl FnOnce(Options) -> stook::Result<Session>,
    ) -> Result<Self, Failure> {
        let with_format = |path: &PathBuf| match (arguments.format, Format::of_path(path)) {
            (Some(Format::Arrow), Some(format @ Format::Feather)) | (Some(format), _) | (_, Some(format)) => {
                Ok((path.clone(), format))
            }
            _ => Err(wrong_call("the extension of the output file names no format; add --format")),
        };
        let file = arguments.output.as_ref().map(with_format).transpose()?;
        let session =
            start(Options { header: arguments.no_header.then_some(false), ..arguments.resources.options() })?;
        for table in &arguments.tables {
            session.add_table(&table.name, &table.path)?;
        }
        Ok(Self { session, format: arguments.format, file, draws_chart: arguments.chart })
    }

    /// Stops at the first statement that fails.
    pub fn run_script(&self, script: &str) -> Result<(), Failure> {
        let statements = stook::statements(script);
        if statements.is_empty() {
            return Err(Failure::Other("there is no statement to run".into()));
        }
        for (index, (line, sql)) in statements.iter().enumerate() {
            // An error then names the line of the script.
            let sql = "\n".repeat(line - 1) + sql;
            let (file, bar) = (self.file.as_ref().filter(|_| index + 1 == statements.len()), Bar::new());
            if file.is_some()
                || sql.trim_start().get(..4).is_some_and(|word| word.eq_ignore_ascii_case("copy"))
            {
                interrupt::catch();
            }
            let outcome = self.run(&sql, file, &bar);
            bar.clear();
            outcome?.iter().for_each(|warning| report(warning));
        }
        Ok(())
    }

    /// Returns the statement's warnings.
    fn run(&self, sql: &str, file: Option<&(PathBuf, Format)>, bar: &Bar) -> Result<Vec<String>, Failure> {
        let watched = bar.clone();
        let query = self.session.query(sql).watch(move |progress| {
            watched.update(progress);
            if interrupt::has_come() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let mut result = query.run()?;
        self.write(&mut result, file, bar)?;
        Ok(result.warnings())
    }

    fn write(
        &self,
        result: &mut QueryResult,
        file: Option<&(PathBuf, Format)>,
        bar: &Bar,
    ) -> output::Result<()> {
        let (rows, threads) = (Rows::new(result.schema(), result)?, self.session.threads());
        if rows.are_none() {
            let no_rows = || io::Error::other("the last statement gives no rows for -o").into();
            return file.map_or(Ok(()), |_| Err(no_rows()));
        }
        if let Some((path, format)) = file {
            return output::write_file(rows, Settings { format: *format, threads, is_terminal: false }, path);
        }
        // Not through `Stdout`, which searches everything written for line ends.
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let (is_terminal, mut out) = (stdout.is_terminal(), BufWriter::with_capacity(BUFFER_BYTES, stdout));
        let width = || console::Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
        if is_terminal && self.format.is_none() && !self.draws_chart && !rows.is_plan() {
            let preview = Preview::of(rows)?;
            bar.clear();
            return Ok(writeln!(out, "{}", preview.text(width().unwrap_or(usize::MAX)))
                .and_then(|()| out.flush())?);
        }
        // The rows may reach the same terminal, through a pipe too.
        bar.clear();
        match self.format.unwrap_or(if is_terminal { Format::Table } else { Format::Csv }) {
            _ if self.draws_chart => output::write_chart(rows, width().unwrap_or(CHART_WIDTH), &mut out),
            format => output::write(rows, Settings { format, threads, is_terminal }, &mut out),
        }
    }
}
