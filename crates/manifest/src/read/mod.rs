//! Reads paths into objects: `files` reads the bytes, `documents` splits them, `yaml` and `json`
//! parse into a `builder`, and `objects` unpacks lists and applies kubectl's checks.

mod builder;
mod documents;
mod error;
mod files;
mod json;
mod objects;
mod reader;
mod scalar;
#[cfg(test)]
mod tests;
mod yaml;

use std::path::Path;

use crate::Manifest;
use error::ParseError;
use reader::Reader;

pub use error::{ReadError, ReadErrors};
pub(crate) use objects::describe_value_type;

const NO_OBJECTS_MESSAGE: &str = "holds no objects";

/// Reads what `kubectl apply -f` would: files, the `.yaml`, `.yml` and `.json` files of
/// directories, and `-` for standard input. Input with no document is an error, and so is an empty
/// pipe, which usually comes from a failed command.
pub fn read(paths: &[impl AsRef<Path>], recursive: bool) -> Result<Vec<Manifest>, ReadErrors> {
    let mut manifests = Vec::new();
    read_each(paths, recursive, |manifest| manifests.push(manifest))?;
    Ok(manifests)
}

/// Like [`read`], but holds only one document, or a few small ones, at a time. `visit` may have been called before an
/// error.
pub fn read_each(
    paths: &[impl AsRef<Path>],
    recursive: bool,
    mut visit: impl FnMut(Manifest),
) -> Result<(), ReadErrors> {
    let mut reader = Reader::new(&mut visit);
    for path in paths {
        let (path, counts_before) = (path.as_ref(), (reader.document_count, reader.errors.len()));
        files::read_path(path, recursive, &mut reader);
        if files::is_pipe(path) && counts_before == (reader.document_count, reader.errors.len()) {
            reader.report_error(
                &files::get_source_name(path),
                ParseError::new(0, NO_OBJECTS_MESSAGE),
            );
        }
    }
    if reader.document_count == 0 && reader.errors.is_empty() {
        let names: Vec<_> =
            paths.iter().map(|path| files::get_source_name(path.as_ref())).collect();
        reader.report_error(&names.join(", ").into(), ParseError::new(0, NO_OBJECTS_MESSAGE));
    }
    reader.finish()
}

/// Reads the content of one file, which `source` names.
pub fn parse(source: &str, bytes: &[u8]) -> Result<Vec<Manifest>, ReadErrors> {
    let mut manifests = Vec::new();
    let mut visit = |manifest| manifests.push(manifest);
    let mut reader = Reader::new(&mut visit);
    documents::read_documents(&source.into(), bytes, &mut reader);
    reader.finish()?;
    Ok(manifests)
}
