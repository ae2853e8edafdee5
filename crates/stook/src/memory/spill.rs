//! DataFusion's operators spill to our files, which have checksums and cannot be left behind.

use std::io::{self, Write};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use datafusion::error::Result;
use datafusion::execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use futures::Stream;
use stook_core::{Budget, Extent};

use crate::error::external;

const BLOCK_BYTES: usize = 128 << 10;

pub(super) struct Files(pub Arc<Budget>);

impl TempFileFactory for Files {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(File { file: Arc::new(stook_core::SpillFile::new(&self.0)), blocks: Arc::default() }))
    }
}

#[derive(Clone)]
struct File {
    file: Arc<stook_core::SpillFile>,
    blocks: Arc<Mutex<Vec<Extent>>>,
}

impl File {
    fn blocks(&self) -> MutexGuard<'_, Vec<Extent>> {
        self.blocks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl SpillFile for File {
    fn size(&self) -> Option<u64> {
        Some(self.file.bytes())
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let file = self.clone();
        // A file may be read while it is still being written.
        let blocks = (0..).map_while(move |index| {
            let (extent, mut block) = (*file.blocks().get(index)?, Vec::new());
            Some(file.file.read(extent, &mut block).map(|()| block.into()).map_err(external))
        });
        Ok(Box::pin(futures::stream::iter(blocks)))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for File {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let block = &bytes[..bytes.len().min(BLOCK_BYTES)];
        let extent = self.file.push([block]).map_err(io::Error::other)?;
        self.blocks().push(extent);
        Ok(block.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for File {
    fn finish(&mut self) -> Result<()> {
        self.file.finish().map_err(external)
    }
}
