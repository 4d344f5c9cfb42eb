//! Resolves each path in a crate to the module that defines the item, through any re-exports.

use std::collections::HashSet;

use super::module_tree::{Module, ModuleId, Reference, ReferenceKind};

/// A reference in the module `source` to an item that the module `target` defines.
pub(super) struct Dependency<'a> {
    pub source: ModuleId,
    pub target: ModuleId,
    pub reference: &'a Reference,
}

/// Returns the first reference of each module to each path that another module defines.
///
/// An import of a module and a glob import are no dependencies; the paths that use them are.
/// Neither is a re-export from a descendant, until the re-exporting module uses the item itself.
pub(super) fn resolve_dependencies(modules: &[Module]) -> Vec<Dependency<'_>> {
    let mut resolver = Resolver { modules, pending_lookups: Vec::new() };
    let mut dependencies = Vec::new();
    for (source, module) in modules.iter().enumerate() {
        let mut seen_paths = HashSet::new();
        let mut seen_items = HashSet::new();
        for reference in &module.references {
            let Reference { segments, kind, .. } = reference;
            let is_variable = *kind == ReferenceKind::Inline
                && matches!(&segments[..], [name] if module.variables.contains(name));
            if is_variable || !seen_paths.insert((segments, *kind == ReferenceKind::Reexport)) {
                continue;
            }
            if let Definition::Item(target, name) = resolver.resolve_path(source, segments, false)
                && target != source
                && !(*kind == ReferenceKind::Reexport
                    && modules[target].path.starts_with(&module.path))
                && seen_items.insert((target, name))
            {
                dependencies.push(Dependency { source, target, reference });
            }
        }
    }
    dependencies
}

#[derive(Clone, Copy)]
enum Definition<'a> {
    Module(ModuleId),
    Item(ModuleId, &'a str),
    /// Another crate, the prelude, or a local name.
    External,
}

struct Resolver<'a> {
    modules: &'a [Module],
    /// The stack of lookups in progress, which ends the recursion of mutual glob imports.
    pending_lookups: Vec<(ModuleId, &'a str)>,
}

impl<'a> Resolver<'a> {
    /// `is_prefix` says that further segments follow `segments`.
    fn resolve_path(
        &mut self,
        scope: ModuleId,
        segments: &'a [String],
        is_prefix: bool,
    ) -> Definition<'a> {
        let mut current = scope;
        for (index, name) in segments.iter().enumerate() {
            match self.look_up_name(current, name, is_prefix || index + 1 < segments.len()) {
                Some(Definition::Module(next)) => current = next,
                Some(definition) => return definition,
                None if index == 0 => return Definition::External,
                // The crate compiles, so a macro in `current` defines `name`.
                None => return Definition::Item(current, name),
            }
        }
        Definition::Module(current)
    }

    /// A module and a function can share `name`. The module is meant if `is_prefix`.
    fn look_up_name(
        &mut self,
        scope: ModuleId,
        name: &'a str,
        is_prefix: bool,
    ) -> Option<Definition<'a>> {
        let module = &self.modules[scope];
        let child = module.children.get(name).copied().map(Definition::Module);
        let is_type_name = name.starts_with(char::is_uppercase);
        match name {
            "crate" => Some(Definition::Module(0)),
            "self" => Some(Definition::Module(scope)),
            "super" => module.parent.map(Definition::Module),
            _ if is_prefix && child.is_some() => child,
            _ if module.items.contains(name) && (is_type_name || !is_prefix) => {
                Some(Definition::Item(scope, name))
            }
            _ if self.pending_lookups.contains(&(scope, name)) => child,
            _ => {
                self.pending_lookups.push((scope, name));
                let definition = self
                    .look_up_import(scope, name, is_prefix)
                    .or(child)
                    .or_else(|| self.look_up_glob_import(scope, name, is_prefix));
                self.pending_lookups.pop();
                definition
            }
        }
    }

    fn look_up_import(
        &mut self,
        scope: ModuleId,
        name: &str,
        is_prefix: bool,
    ) -> Option<Definition<'a>> {
        let paths = self.modules[scope].imports.get(name)?;
        let definitions = paths.iter().map(|path| self.resolve_path(scope, path, is_prefix));
        definitions
            .max_by_key(|definition| matches!(definition, Definition::Module(_)) == is_prefix)
    }

    fn look_up_glob_import(
        &mut self,
        scope: ModuleId,
        name: &'a str,
        is_prefix: bool,
    ) -> Option<Definition<'a>> {
        self.modules[scope].glob_imports.iter().find_map(|path| {
            match self.resolve_path(scope, path, true) {
                Definition::Module(imported) => self.look_up_name(imported, name, is_prefix),
                _ => None,
            }
        })
    }
}
