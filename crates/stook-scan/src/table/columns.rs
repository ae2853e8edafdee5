//! Unites the columns of many files by name.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::types::common_type;
use crate::Error;
use crate::format::Findings;
use crate::json::Shape;
use crate::text::{Kind, Spellings};

/// Gives a repeated name the suffix `_1`, `_2` and so on. Letter case does not tell names apart.
#[derive(Debug, Default)]
pub struct UniqueNames(HashMap<String, usize>);

impl UniqueNames {
    /// The name, or the first of its kind that is free.
    pub fn take(&mut self, name: &str) -> String {
        let mut unique = name.to_owned();
        while self.0.contains_key(&unique.to_lowercase()) {
            let repeats = self.0.entry(name.to_lowercase()).or_default();
            *repeats += 1;
            unique = format!("{name}_{repeats}");
        }
        self.0.insert(unique.to_lowercase(), 0);
        unique
    }
}

/// What has been seen of a column.
#[derive(Clone, Debug)]
pub(crate) enum Evidence {
    /// A file or an option declares its type.
    Typed(DataType),
    Spelled(Spellings),
    Json(Shape),
}

impl Evidence {
    /// Takes in what another file, or another part of one, shows. Returns false if no type holds both.
    fn merge(&mut self, other: &Self) -> bool {
        match (self, other) {
            (Self::Typed(ours), Self::Typed(theirs)) => {
                return common_type(ours, theirs).map(|it| *ours = it).is_some();
            }
            (Self::Spelled(ours), Self::Spelled(theirs)) => ours.merge(theirs),
            (Self::Json(ours), Self::Json(theirs)) => ours.merge(theirs),
            _ => return false,
        }
        true
    }

    fn data_type(&self) -> DataType {
        match self {
            Self::Typed(data_type) => data_type.clone(),
            Self::Spelled(spellings) => spellings.kind().data_type(),
            Self::Json(shape) => shape.data_type(),
        }
    }
}

/// The columns of the files seen so far.
#[derive(Debug, Default)]
pub(super) struct Union {
    columns: Vec<Seen>,
    /// The columns that have each name, in any letter case. A file may repeat one.
    by_name: HashMap<String, Vec<usize>>,
}

#[derive(Debug)]
struct Seen {
    spelling: String,
    evidence: Evidence,
    conflict: Option<String>,
}

impl Union {
    /// Adds a file's columns. Returns the position in the union of each.
    pub fn add(&mut self, file: &str, findings: &Findings) -> Vec<usize> {
        let (mut positions, mut taken) = (vec![None; findings.len()], HashSet::new());
        // Names that are spelled alike are paired first.
        for exactly in [true, false] {
            for ((name, _), position) in findings.iter().zip(&mut positions).filter(|(_, it)| it.is_none()) {
                let mut known = self.by_name.get(&name.to_lowercase()).into_iter().flatten().copied();
                *position =
                    known.find(|&it| (!exactly || self.columns[it].spelling == *name) && taken.insert(it));
            }
        }
        let place = |((name, found), position): (&(String, Evidence), Option<usize>)| {
            let Some(position) = position else {
                self.by_name.entry(name.to_lowercase()).or_default().push(self.columns.len());
                self.columns.push(Seen { spelling: name.clone(), evidence: found.clone(), conflict: None });
                return self.columns.len() - 1;
            };
            let Seen { evidence, conflict, .. } = &mut self.columns[position];
            if !evidence.merge(found) {
                let (found, before) = (found.data_type(), evidence.data_type());
                conflict.get_or_insert(format!(
                    "is {found} in '{file}' and {before} in other files; no type holds both"
                ));
            }
            position
        };
        findings.iter().zip(positions).map(place).collect()
    }

    pub fn len(&self) -> usize {
        self.columns.len()
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(&name.to_lowercase())
    }

    pub fn column(&self, index: usize) -> Column {
        let Seen { spelling, evidence, conflict } = &self.columns[index];
        let (kind, doubt) = match evidence {
            Evidence::Typed(_) => (None, None),
            Evidence::Spelled(spellings) => (Some(spellings.kind()), spellings.doubt()),
            Evidence::Json(shape) => (None, shape.doubt()),
        };
        let fault =
            conflict.clone().or(doubt).map(|reason| Error::NoType { column: spelling.clone(), reason });
        Column { spelling: spelling.clone(), data_type: evidence.data_type(), kind, fault }
    }

    /// For each text column that also holds numbers or dates, its name and a value that is neither.
    pub fn misfits(&self) -> impl Iterator<Item = (String, String)> {
        self.columns.iter().filter_map(|seen| match &seen.evidence {
            Evidence::Spelled(spellings) => Some((seen.spelling.clone(), spellings.misfit()?.to_string())),
            _ => None,
        })
    }
}

/// How a column is to be read, by all that is known of it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Column {
    pub spelling: String,
    pub data_type: DataType,
    /// How its text is parsed, unless its type is declared.
    pub kind: Option<Kind>,
    /// The error that reading it is.
    pub fault: Option<Error>,
}

/// A table's columns, as far as they were known at one time.
#[derive(Clone, Debug, PartialEq)]
pub struct Columns {
    schema: SchemaRef,
    pub(super) all: Vec<Column>,
    /// So many of the first are in the files. The others are in their paths.
    pub(super) in_files: usize,
}

impl Columns {
    pub(super) fn new(all: Vec<Column>, in_files: usize) -> Arc<Self> {
        let mut names = UniqueNames::default();
        let field =
            |column: &Column| Field::new(names.take(&column.spelling), column.data_type.clone(), true);
        Arc::new(Self {
            schema: Arc::new(Schema::new(all.iter().map(field).collect::<Vec<_>>())),
            all,
            in_files,
        })
    }

    /// Their names and types.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Whether a column's value comes from each file's path alone.
    pub fn is_from_path(&self, column: usize) -> bool {
        column >= self.in_files
    }
}
