//! The tables of one query. Each is opened once, and keeps what it learns if the query starts again.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use datafusion::catalog::{TableProvider, UrlTableFactory};
use datafusion::error::Result;
use stook_scan::{Surroundings, Table, TableOptions};

use super::Frame;
use super::files::FileTable;
use crate::error::external;

/// How a session opens files.
#[derive(Clone, Debug)]
pub(crate) struct FileSettings {
    pub surroundings: Arc<Surroundings>,
    pub options: TableOptions,
}

impl FileSettings {
    pub fn open(&self, paths: &[String], options: TableOptions) -> Result<Arc<Table>> {
        let path = |path: &String| if path == "stdin" { "/dev/stdin".into() } else { path.clone() };
        Table::open(&paths.iter().map(path).collect::<Vec<_>>(), options, &self.surroundings)
            .map_err(external)
    }
}

/// What a name stands for.
#[derive(Clone, Debug)]
pub(crate) enum Binding {
    Path(String),
    Files(Arc<Table>),
    Frame(Arc<Frame>),
}

#[derive(Debug)]
pub(crate) struct Catalog {
    pub settings: FileSettings,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    bindings: HashMap<String, Binding>,
    /// The tables that the present plan has asked for.
    files: BTreeMap<String, Arc<FileTable>>,
}

impl Catalog {
    pub fn new(settings: FileSettings, bindings: HashMap<String, Binding>) -> Arc<Self> {
        Arc::new(Self { settings, state: Mutex::new(State { bindings, files: BTreeMap::new() }) })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn files(&self) -> Vec<Arc<FileTable>> {
        self.state().files.values().cloned().collect()
    }

    /// Binds `name` to these files, unless an earlier start of the query has.
    pub fn add(&self, name: &str, paths: &[String], options: TableOptions) -> Result<()> {
        if !self.state().bindings.contains_key(name) {
            let table = self.settings.open(paths, options)?;
            self.state().bindings.insert(name.into(), Binding::Files(table));
        }
        Ok(())
    }

    /// The names of the columns, as their tables spell them.
    pub fn spellings(&self) -> Vec<String> {
        let state = self.state();
        let frames = state
            .bindings
            .values()
            .filter_map(|it| if let Binding::Frame(frame) = it { Some(&frame.schema) } else { None });
        let schemas = frames.chain(state.files.values().map(|table| table.columns.schema()));
        schemas.flat_map(|schema| &schema.fields).map(|field| field.name().clone()).collect()
    }

    /// Whether the query cannot be made to start again by what it has still to read.
    pub fn is_sure(&self) -> bool {
        self.files().iter().all(|table| table.is_sure())
    }

    /// Reads all that decides the tables' names, and the types of the columns that `extent` says.
    pub fn survey(&self, extent: Survey, is_cancelled: &AtomicBool) {
        for table in self.files() {
            let columns = match extent {
                Survey::Names => Vec::new(),
                Survey::UsedColumns => table.used_columns(),
                Survey::AllColumns => (0..table.columns.schema().fields.len()).collect(),
            };
            table.table.survey(&columns, is_cancelled);
        }
    }

    /// Whether a table has learned of other columns than the plan has, and a new plan could read it.
    pub fn is_outdated(&self) -> bool {
        let files = self.files();
        files.iter().any(|it| it.is_outdated()) && files.iter().all(|it| it.table.can_be_read_again())
    }

    pub fn forget_plan(&self) {
        self.state().files.clear();
    }

    /// For each column that is text because of a value among numbers or dates, its name and that value.
    pub fn misfits(&self) -> Vec<(String, String)> {
        self.files().iter().flat_map(|it| it.table.misfits()).collect()
    }

    pub fn warnings(&self) -> Vec<String> {
        let warning = |(rows, file, line)| {
            format!(
                "skipped {rows} bad {}; the first is at line {line} of '{file}'",
                if rows == 1 { "row" } else { "rows" }
            )
        };
        self.files().iter().filter_map(|table| table.skipped()).map(warning).collect()
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Survey {
    Names,
    UsedColumns,
    AllColumns,
}

#[async_trait]
impl UrlTableFactory for Catalog {
    /// A name that is not bound is taken as a path.
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let mut state = self.state();
        let is_path = || {
            name == "stdin" || name.contains(['.', '/', '*', '?', '[']) || std::path::Path::new(name).exists()
        };
        let table =
            match state.bindings.get(name).cloned().or_else(|| is_path().then(|| Binding::Path(name.into())))
            {
                None => return Ok(None),
                Some(Binding::Frame(frame)) => return Ok(Some(frame)),
                Some(Binding::Files(table)) => table,
                Some(Binding::Path(path)) => self.settings.open(&[path], self.settings.options.clone())?,
            };
        state.bindings.insert(name.into(), Binding::Files(Arc::clone(&table)));
        for binding in state.bindings.values() {
            if let Binding::Frame(frame) = binding {
                frame.keep();
            }
        }
        Ok(Some(
            Arc::clone(state.files.entry(name.into()).or_insert_with(|| Arc::new(FileTable::new(&table))))
                as _,
        ))
    }
}
