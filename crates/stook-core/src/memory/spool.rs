//! Columns that wait in memory while there is room, and on disk after that.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;

use super::{Claim, Extent, SpillFile, Workspace};
use crate::Result;
use crate::column::list_items;

/// The state of one very large group, in pieces that can be read any number of times.
#[derive(Debug)]
pub struct Spool {
    pub(crate) workspace: Arc<Workspace>,
    file: Arc<SpillFile>,
    pieces: Vec<Piece>,
    in_memory: Claim,
    bytes: usize,
    items: usize,
}

#[derive(Debug)]
enum Piece {
    Memory(Vec<ArrayRef>),
    Disk(Extent),
}

impl Spool {
    pub(crate) fn new(workspace: &Arc<Workspace>) -> Self {
        Self::in_file(workspace, Arc::new(SpillFile::new(&workspace.budget)))
    }

    /// An empty spool that shares this one's file.
    pub(crate) fn sibling(&self) -> Self {
        Self::in_file(&self.workspace, Arc::clone(&self.file))
    }

    fn in_file(workspace: &Arc<Workspace>, file: Arc<SpillFile>) -> Self {
        let in_memory = workspace.budget.claim_for_rows();
        Self { workspace: Arc::clone(workspace), file, pieces: Vec::new(), in_memory, bytes: 0, items: 0 }
    }

    /// The size of all pieces.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The number of items in all lists of the first column.
    pub(crate) fn items(&self) -> usize {
        self.items
    }

    pub(crate) fn push(&mut self, columns: Vec<ArrayRef>) -> Result<()> {
        let bytes: usize = columns.iter().map(|column| column.get_array_memory_size()).sum();
        self.bytes += bytes;
        self.items += list_items(&columns[0], 0);
        if self.workspace.budget.has_room_for_rows(0) {
            self.in_memory.resize(self.in_memory.bytes() + bytes);
            self.pieces.push(Piece::Memory(columns));
            return Ok(());
        }
        let batch = RecordBatch::try_from_iter(columns.into_iter().map(|column| ("", column)))?;
        let mut writer = StreamWriter::try_new(Vec::with_capacity(bytes), &batch.schema())?;
        writer.write(&batch)?;
        let encoded = writer.into_inner()?;
        self.workspace.count_spilled(encoded.len());
        self.pieces.push(Piece::Disk(self.file.push([&encoded[..]])?));
        Ok(())
    }

    /// The pieces, in the order that they came.
    pub fn pieces(&self) -> impl Iterator<Item = Result<Vec<ArrayRef>>> {
        self.pieces.iter().map(|piece| {
            self.workspace.go_on()?;
            match piece {
                Piece::Memory(columns) => Ok(columns.clone()),
                Piece::Disk(extent) => {
                    let mut encoded = Vec::new();
                    self.file.read(*extent, &mut encoded)?;
                    let batch = StreamDecoder::new().decode(&mut Buffer::from_vec(encoded))?;
                    Ok(batch.expect("the batch that was written").into_parts().1)
                }
            }
        })
    }
}
