//! Objects in a store, whose ranges are fetched ahead and in parallel.
//!
//! Requests run on threads of their own, so that they go on while the readers compute.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, mpsc};

use bytes::Bytes;
use object_store::{GetOptions, ObjectMeta, ObjectStore};
use tokio::runtime::Runtime;
use tokio::task::AbortHandle;

use super::fill;

/// The first request for an object. It holds most footers, and all of a small file.
const FIRST_BYTES: u64 = 256 << 10;
const PIECE_BYTES: (usize, usize) = (256 << 10, 4 << 20);
/// One for each this many cores keeps up with TLS.
const CORES_PER_THREAD: usize = 4;

static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    let threads =
        std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(CORES_PER_THREAD));
    tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()
});

/// A request that is under way, until it is dropped.
#[derive(Debug)]
pub(super) struct Pending<T> {
    answer: mpsc::Receiver<T>,
    task: AbortHandle,
}

impl<T: Send + 'static> Pending<T> {
    pub fn start(request: impl Future<Output = T> + Send + 'static) -> io::Result<Self> {
        let (sender, answer) = mpsc::channel();
        let runtime = RUNTIME.as_ref().map_err(|error| io::Error::other(error.to_string()))?;
        let task = runtime.spawn(async move { drop(sender.send(request.await)) }).abort_handle();
        Ok(Self { answer, task })
    }

    pub fn wait(&self) -> io::Result<T> {
        self.answer.recv().map_err(|_| io::Error::other("a request failed"))
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[derive(Debug)]
pub(crate) struct Store {
    pub objects: Box<dyn ObjectStore>,
    /// What must not be shown.
    pub secrets: Vec<String>,
}

impl Store {
    /// The error, with its causes and without secrets.
    pub fn failure(&self, error: object_store::Error) -> io::Error {
        let mut text = match &error {
            object_store::Error::Precondition { .. } => {
                return io::Error::other("it changed while the query ran");
            }
            object_store::Error::Generic { source, .. } => source.to_string(),
            other => other.to_string(),
        };
        if let Some(root) =
            std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source()).last()
            && !text.contains(&root.to_string())
        {
            text = format!("{text}: {root}");
        }
        io::Error::other(super::stores::hide(&text, &self.secrets))
    }
}

#[derive(Debug)]
pub(super) struct Object {
    pub store: Arc<Store>,
    pub meta: ObjectMeta,
}

impl Object {
    fn fetch(self: &Arc<Self>, range: Range<u64>) -> Piece {
        let (object, wanted) = (Arc::clone(self), range.clone());
        let request = Pending::start(async move {
            // A weak tag matches nothing.
            let if_match = object.meta.e_tag.clone().filter(|tag| !tag.starts_with("W/"));
            let options = GetOptions { range: Some(wanted.into()), if_match, ..GetOptions::default() };
            let bytes =
                async { object.store.objects.get_opts(&object.meta.location, options).await?.bytes().await };
            bytes.await.map_err(|error| object.store.failure(error))
        });
        Piece { range, request: request.ok(), bytes: None }
    }
}

#[derive(Debug)]
struct Piece {
    range: Range<u64>,
    request: Option<Pending<io::Result<Bytes>>>,
    bytes: Option<Bytes>,
}

impl Piece {
    fn read(&mut self, offset: u64, out: &mut Vec<u8>) -> io::Result<usize> {
        if let Some(request) = self.request.take() {
            self.bytes = Some(request.wait()??);
        }
        let bytes = self.bytes.as_ref().ok_or_else(|| io::Error::other("a request for it failed"))?;
        Ok(fill(out, bytes.get((offset - self.range.start) as usize..).unwrap_or_default()))
    }
}

/// A range of an object that is read in order. Bytes outside it are fetched when they are asked for.
#[derive(Debug)]
pub(crate) struct Stretch {
    object: Arc<Object>,
    range: Range<u64>,
    piece_bytes: usize,
    most_pieces: usize,
    pieces: Mutex<VecDeque<Piece>>,
}

impl Stretch {
    pub(super) fn first(object: &Arc<Object>, is_at_end: bool) -> Arc<Self> {
        let len = object.meta.size;
        let range = if is_at_end { len.saturating_sub(FIRST_BYTES)..len } else { 0..len.min(FIRST_BYTES) };
        Self::new(object, range, 0)
    }

    fn new(object: &Arc<Object>, range: Range<u64>, bytes: usize) -> Arc<Self> {
        let piece_bytes = (bytes / 4).clamp(PIECE_BYTES.0, PIECE_BYTES.1);
        let (object, most_pieces) = (Arc::clone(object), (bytes / piece_bytes).max(2));
        let stretch = Self { object, range, piece_bytes, most_pieces, pieces: Mutex::default() };
        stretch.top_up(&mut stretch.pieces.lock().unwrap_or_else(PoisonError::into_inner));
        Arc::new(stretch)
    }

    pub fn object_len(&self) -> u64 {
        self.object.meta.size
    }

    /// A stretch over `range`, which is this one if that holds all of it in one piece.
    pub fn over(self: &Arc<Self>, range: Range<u64>, bytes: usize) -> Arc<Self> {
        let range = range.start..range.end.min(self.object_len());
        let is_whole = self.range.end.saturating_sub(self.range.start) <= self.piece_bytes as u64;
        let is_held = is_whole && self.range.start <= range.start && range.end <= self.range.end;
        if is_held || range.is_empty() { Arc::clone(self) } else { Self::new(&self.object, range, bytes) }
    }

    fn top_up(&self, pieces: &mut VecDeque<Piece>) {
        let next = pieces.back().map_or(self.range.start, |last| last.range.end);
        for start in (next..self.range.end).step_by(self.piece_bytes).take(self.most_pieces - pieces.len()) {
            pieces.push_back(self.object.fetch(start..self.range.end.min(start + self.piece_bytes as u64)));
        }
    }

    pub fn read(&self, offset: u64, out: &mut Vec<u8>) -> io::Result<usize> {
        let mut pieces = self.pieces.lock().unwrap_or_else(PoisonError::into_inner);
        while self.range.contains(&offset) && pieces.len() > 1 && pieces[0].range.end <= offset {
            pieces.pop_front();
            self.top_up(&mut pieces);
        }
        if let Some(piece) = pieces.front_mut().filter(|piece| piece.range.contains(&offset)) {
            return piece.read(offset, out);
        }
        drop(pieces);
        let range = offset..self.object_len().min(offset + (out.capacity() - out.len()) as u64);
        if range.is_empty() { Ok(0) } else { self.object.fetch(range).read(offset, out) }
    }
}
