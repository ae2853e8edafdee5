//! Encodes on several threads, and writes in order.

use std::sync::mpsc;
use std::thread;

use crate::{Error, Result};

/// Gives `write` what `encode` makes of each item. A single item starts no thread.
pub(crate) fn in_order<T: Send, E: Send>(
    items: impl Iterator<Item = Result<T>>,
    threads: usize,
    encode: impl Fn(T) -> Result<E> + Sync,
    mut write: impl FnMut(E) -> Result<()>,
) -> Result<()> {
    let mut items = items.peekable();
    let Some(first) = items.next() else { return Ok(()) };
    write(encode(first?)?)?;
    if threads <= 1 || items.peek().is_none() {
        return items.try_for_each(|item| write(encode(item?)?));
    }
    thread::scope(|scope| {
        let start = |_| {
            let ((give, given), (send, encoded), encode) = (mpsc::channel(), mpsc::channel(), &encode);
            scope.spawn(move || given.iter().try_for_each(|item| send.send(encode(item))).is_ok());
            (give, encoded)
        };
        let lanes: Vec<_> = (0..threads).map(start).collect();
        let (mut given, mut written) = (0, 0);
        let mut write_next = |written: &mut usize| {
            *written += 1;
            write(lanes[(*written - 1) % threads].1.recv().map_err(Error::other)??)
        };
        for item in items {
            lanes[given % threads].0.send(item?).map_err(Error::other)?;
            given += 1;
            if given - written > threads {
                write_next(&mut written)?;
            }
        }
        (written..given).try_for_each(|_| write_next(&mut written))
    })
}
