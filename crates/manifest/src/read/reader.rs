//! The state of one read: the visitor of its manifests, and its errors so far.

use std::mem;
use std::sync::Arc;

use super::error::{MAX_ERRORS, ParseError, ReadError, ReadErrors};
use crate::document::{Document, Node};
use crate::{Manifest, Object, SourceLocation};

/// Documents with at most this many nodes share one allocation, whose overhead would otherwise be
/// a third of their size.
const MAX_BATCHED_DOCUMENT_NODES: usize = 32;
const MAX_BATCH_OBJECTS: usize = 256;

pub(super) struct Reader<'a> {
    visit: &'a mut dyn FnMut(Manifest),
    pub document_count: usize,
    /// For the current document.
    pub is_helm_output: bool,
    pub errors: Vec<ReadError>,
    batch: Document,
    /// The root in `batch` of each object that has not been visited, and its `is_helm_output`.
    batch_roots: Vec<(Node, bool)>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(visit: &'a mut dyn FnMut(Manifest)) -> Self {
        Self {
            visit,
            document_count: 0,
            is_helm_output: false,
            errors: Vec::new(),
            batch: Document::default(),
            batch_roots: Vec::new(),
        }
    }

    /// Visits the objects at `roots`, at the latest in the next [`Self::flush_batch`].
    pub(super) fn add_objects(&mut self, source: &Arc<str>, document: Document, roots: Vec<Node>) {
        let is_helm_output = self.is_helm_output;
        if document.nodes.len() > MAX_BATCHED_DOCUMENT_NODES {
            self.flush_batch(source);
            return self.visit_objects(
                source,
                document,
                roots.into_iter().map(|root| (root, is_helm_output)),
            );
        }
        let relocate = self.batch.append(&document);
        self.batch_roots.extend(roots.into_iter().map(|root| (relocate(root), is_helm_output)));
        if self.batch_roots.len() >= MAX_BATCH_OBJECTS {
            self.flush_batch(source);
        }
    }

    /// Must be called at the end of each `source`.
    pub(super) fn flush_batch(&mut self, source: &Arc<str>) {
        if self.batch_roots.is_empty() {
            return;
        }
        // A clone has no spare capacity, which an allocator need not release on a shrink.
        let (document, roots) =
            (mem::take(&mut self.batch).clone(), mem::take(&mut self.batch_roots));
        self.visit_objects(source, document, roots);
    }

    fn visit_objects(
        &mut self,
        source: &Arc<str>,
        mut document: Document,
        roots: impl IntoIterator<Item = (Node, bool)>,
    ) {
        document.nodes.shrink_to_fit();
        document.strings.shrink_to_fit();
        let document = Arc::new(document);
        for (root, is_helm_output) in roots {
            let mut manifest = Manifest::new(Object::new(document.clone(), root), source.clone());
            manifest.is_helm_output = is_helm_output;
            (self.visit)(manifest);
        }
    }

    pub(super) fn report_error(
        &mut self,
        source: &Arc<str>,
        ParseError { line, cause }: ParseError,
    ) {
        if !self.has_reached_error_limit() {
            self.errors.push(ReadError { location: SourceLocation::new(source, line), cause });
        }
    }

    pub(super) fn has_reached_error_limit(&self) -> bool {
        self.errors.len() >= MAX_ERRORS
    }

    pub(super) fn finish(self) -> Result<(), ReadErrors> {
        if self.errors.is_empty() { Ok(()) } else { Err(ReadErrors(self.errors)) }
    }
}
