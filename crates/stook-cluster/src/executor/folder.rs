//! The folder of an executor's shuffle files.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempDir;

const PREFIX: &str = "stook-shuffle-";
/// A file in the folder, which is locked for as long as its executor lives.
const LOCK: &str = "lock";

/// Only its owner can read it. It is removed when dropped, or else by the next executor that starts there.
pub struct Folder {
    folder: TempDir,
    _lock: File,
}

impl Folder {
    pub fn new(parent: &Path) -> io::Result<Self> {
        fs::create_dir_all(parent)?;
        for entry in
            fs::read_dir(parent)?.flatten().filter(|it| it.file_name().to_string_lossy().starts_with(PREFIX))
        {
            if File::open(entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
                // Another executor may be doing the same.
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)?;
        // It gets its name only once it is locked.
        let lock = tempfile::NamedTempFile::new_in(&folder)?;
        lock.as_file().lock()?;
        Ok(Self { _lock: lock.persist(folder.path().join(LOCK))?, folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}
