//! Finds and reads the files of a path, in kubectl's order.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use super::{ParseError, Reader, documents};

const MAX_MEBIBYTES: u64 = 128;
const MAX_BYTES: u64 = MAX_MEBIBYTES << 20;
const EXTENSIONS: [&str; 3] = [".yaml", ".yml", ".json"];

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Whether `path` is standard input, or a pipe such as the one of `<(command)`.
pub(super) fn is_pipe(path: &Path) -> bool {
    is_stdin(path) || !(path.is_file() || path.is_dir())
}

pub(super) fn get_source_name(path: &Path) -> Arc<str> {
    if is_stdin(path) { "<stdin>".into() } else { path.to_string_lossy().into() }
}

pub(super) fn read_path(path: &Path, recursive: bool, reader: &mut Reader) {
    if is_stdin(path) || !path.is_dir() {
        read_file(path, reader);
    } else if read_directory(path, recursive, reader) == 0 {
        let hint = if recursive { "" } else { ". Pass -R to read its subdirectories" };
        let cause = format!("the directory has no .yaml, .yml or .json file{hint}");
        reader.report_error(&get_source_name(path), ParseError::new(0, cause));
    }
}

/// Returns the number of files that it tried to read. Symbolic links to directories are not
/// followed, so there are no cycles.
fn read_directory(path: &Path, recursive: bool, reader: &mut Reader) -> usize {
    let mut entries = match fs::read_dir(path).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Ok(entries) => entries,
        Err(error) => {
            reader.report_error(&get_source_name(path), ParseError::new(0, error.to_string()));
            return 1;
        }
    };
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    let mut file_count = 0;
    for entry in entries {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            file_count += if recursive { read_directory(&path, recursive, reader) } else { 0 };
        } else if EXTENSIONS.iter().any(|extension| path.to_string_lossy().ends_with(extension)) {
            read_file(&path, reader);
            file_count += 1;
        }
    }
    file_count
}

fn read_file(path: &Path, reader: &mut Reader) {
    if reader.has_reached_error_limit() {
        return;
    }
    match read_bytes(path) {
        Ok(bytes) => documents::read_documents(&get_source_name(path), &bytes, reader),
        Err(error) => {
            reader.report_error(&get_source_name(path), ParseError::new(0, error.to_string()))
        }
    }
}

fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let (input, size): (Box<dyn Read>, u64) = if is_stdin(path) {
        (Box::new(io::stdin().lock()), 0)
    } else {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        (Box::new(file), size)
    };
    let mut bytes = Vec::with_capacity(size.min(MAX_BYTES) as usize);
    if size > MAX_BYTES || input.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        let cause = format!("is larger than the limit of {MAX_MEBIBYTES} MiB. Split it into files");
        return Err(io::Error::other(cause));
    }
    Ok(bytes)
}
