//! Parses a crate into modules, each with the names that it binds and the paths that it mentions.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use proc_macro2::{Ident, Spacing, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, ItemMod, Meta, UseTree};

/// An index into the result of [`parse_crate`]. The crate root is 0.
pub(super) type ModuleId = usize;

type ReadFile<'a> = &'a dyn Fn(&Path) -> io::Result<String>;

#[derive(Default)]
pub(super) struct Module {
    /// The segments after `crate`.
    pub path: Vec<String>,
    pub file: PathBuf,
    pub parent: Option<ModuleId>,
    pub children: HashMap<String, ModuleId>,
    pub items: HashSet<String>,
    /// The imported paths by local name. One name can be bound once in each namespace.
    pub imports: HashMap<String, Vec<Vec<String>>>,
    pub glob_imports: Vec<Vec<String>>,
    /// The parameters and local variables of all functions in the module.
    pub variables: HashSet<String>,
    pub references: Vec<Reference>,
}

pub(super) struct Reference {
    pub segments: Vec<String>,
    pub line: usize,
    pub kind: ReferenceKind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReferenceKind {
    Import,
    Reexport,
    Inline,
}

/// Skips `#[cfg(test)]` items, because unit tests share fixtures across modules in any direction.
pub(super) fn parse_crate(root_file: &Path, read_file: ReadFile) -> Result<Vec<Module>> {
    let mut parser = Parser { modules: vec![Module::default()], read_file };
    parser.parse_file(0, root_file, &root_file.with_file_name(""))?;
    Ok(parser.modules)
}

struct Parser<'a> {
    modules: Vec<Module>,
    read_file: ReadFile<'a>,
}

impl Parser<'_> {
    fn parse_file(&mut self, id: ModuleId, file: &Path, child_directory: &Path) -> Result<()> {
        let source = (self.read_file)(file).with_context(|| format!("cannot read {file:?}"))?;
        let syntax = syn::parse_file(&source).with_context(|| format!("cannot parse {file:?}"))?;
        self.modules[id].file = file.into();
        self.add_items(id, &syntax.items, child_directory)
    }

    fn add_items(&mut self, id: ModuleId, items: &[Item], child_directory: &Path) -> Result<()> {
        for item in items {
            let (attributes, name) = get_attributes_and_name(item);
            if attributes.iter().any(is_cfg_test) {
                continue;
            }
            if let Item::Mod(declaration) = item {
                self.add_child(id, declaration, child_directory)?;
            } else {
                self.modules[id].items.extend(name.map(Ident::to_string));
                self.modules[id].visit_item(item);
            }
        }
        Ok(())
    }

    fn add_child(
        &mut self,
        parent_id: ModuleId,
        declaration: &ItemMod,
        directory: &Path,
    ) -> Result<()> {
        let (id, name) = (self.modules.len(), declaration.ident.to_string());
        let parent = &mut self.modules[parent_id];
        parent.children.insert(name.clone(), id);
        let path = parent.path.iter().chain([&name]).cloned().collect();
        let file = parent.file.clone();
        let explicit_file =
            find_path_attribute(&declaration.attrs).map(|relative| file.with_file_name(relative));
        self.modules.push(Module { path, file, parent: Some(parent_id), ..Module::default() });

        let directory = directory.join(name);
        if let Some((_, items)) = &declaration.content {
            self.add_items(id, items, &directory)
        } else if let Some(file) = explicit_file {
            self.parse_file(id, &file, &file.with_file_name(""))
        } else if (self.read_file)(&directory.join("mod.rs")).is_ok() {
            self.parse_file(id, &directory.join("mod.rs"), &directory)
        } else {
            self.parse_file(id, &directory.with_extension("rs"), &directory)
        }
    }
}

fn get_attributes_and_name(item: &Item) -> (&[Attribute], Option<&Ident>) {
    match item {
        Item::Const(item) => (&item.attrs, Some(&item.ident)),
        Item::Enum(item) => (&item.attrs, Some(&item.ident)),
        Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
        Item::Impl(item) => (&item.attrs, None),
        Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
        Item::Mod(item) => (&item.attrs, Some(&item.ident)),
        Item::Static(item) => (&item.attrs, Some(&item.ident)),
        Item::Struct(item) => (&item.attrs, Some(&item.ident)),
        Item::Trait(item) => (&item.attrs, Some(&item.ident)),
        Item::Type(item) => (&item.attrs, Some(&item.ident)),
        Item::Use(item) => (&item.attrs, None),
        _ => (&[], None),
    }
}

fn is_cfg_test(attribute: &Attribute) -> bool {
    attribute.path().is_ident("cfg")
        && attribute.parse_args::<Ident>().is_ok_and(|predicate| predicate == "test")
}

fn find_path_attribute(attributes: &[Attribute]) -> Option<String> {
    let attribute = attributes.iter().find(|attribute| attribute.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(path), .. }) => Some(path.value()),
        _ => None,
    }
}

impl Module {
    fn add_reference(&mut self, path: &[&Ident], kind: ReferenceKind) {
        let Some(last) = path.last() else { return };
        let segments = path.iter().map(ToString::to_string).collect();
        self.references.push(Reference { segments, line: last.span().start().line, kind });
    }

    fn add_use_tree(&mut self, prefix: &[&Ident], tree: &UseTree, kind: ReferenceKind) {
        let (name, alias) = match tree {
            UseTree::Path(path) => {
                return self.add_use_tree(&[prefix, &[&path.ident]].concat(), &path.tree, kind);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use_tree(prefix, tree, kind));
            }
            UseTree::Glob(_) => {
                self.glob_imports.push(prefix.iter().map(ToString::to_string).collect());
                return self.add_reference(prefix, kind);
            }
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(&leaf.rename)),
        };
        let path = if name == "self" { prefix.to_vec() } else { [prefix, &[name]].concat() };
        let local_name = alias.or(path.last().copied()).unwrap_or(name).to_string();
        let segments = path.iter().map(ToString::to_string).collect();
        self.imports.entry(local_name).or_default().push(segments);
        self.add_reference(&path, kind);
    }

    /// `syn` does not parse macro arguments, so each `a::b::c` that follows no `.` counts as a path.
    fn add_token_paths(&mut self, stream: TokenStream) {
        let tokens = Vec::from_iter(stream);
        let mut remaining = tokens.as_slice();
        while let [token, tail @ ..] = remaining {
            remaining = tail;
            match (token, tail) {
                (TokenTree::Group(group), _) => self.add_token_paths(group.stream()),
                // A field, a method, a macro variable or a lifetime.
                (TokenTree::Punct(punct), [TokenTree::Ident(name), tail @ ..])
                    if matches!(punct.as_char(), '.' | '$' | '\'') && name != "crate" =>
                {
                    remaining = tail;
                }
                // The first dot of a range. The second must not read as a field access.
                (TokenTree::Punct(punct), [TokenTree::Punct(_), tail @ ..])
                    if punct.as_char() == '.' && punct.spacing() == Spacing::Joint =>
                {
                    remaining = tail;
                }
                (TokenTree::Ident(first), _) => {
                    let mut path = vec![first];
                    while let [left, right, TokenTree::Ident(next), tail @ ..] = remaining
                        && is_colon(left)
                        && is_colon(right)
                    {
                        path.push(next);
                        remaining = tail;
                    }
                    self.add_reference(&path, ReferenceKind::Inline);
                }
                _ => {}
            }
        }
    }
}

fn is_colon(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == ':')
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let kind = match item.vis {
            syn::Visibility::Inherited => ReferenceKind::Import,
            _ => ReferenceKind::Reexport,
        };
        self.add_use_tree(&[], &item.tree, kind);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments: Vec<_> = path.segments.iter().map(|segment| &segment.ident).collect();
        self.add_reference(&segments, ReferenceKind::Inline);
        visit::visit_path(self, path);
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        // An uppercase identifier in a pattern is a constant or a unit variant.
        let name = pattern.ident.to_string();
        if name.starts_with(char::is_uppercase) {
            self.add_reference(&[&pattern.ident], ReferenceKind::Inline);
        } else {
            self.variables.insert(name);
        }
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_macro(&mut self, invocation: &syn::Macro) {
        self.visit_path(&invocation.path);
        self.add_token_paths(invocation.tokens.clone());
    }

    /// Finds the paths in attribute values, such as `value_parser = a::b` and `with = "a::b"`.
    fn visit_attribute(&mut self, attribute: &Attribute) {
        let Meta::List(list) = &attribute.meta else { return };
        let mut is_value = false;
        let mut values = TokenStream::new();
        for token in list.tokens.clone() {
            match &token {
                TokenTree::Punct(punct) if matches!(punct.as_char(), '=' | ',') => {
                    is_value = punct.as_char() == '=';
                    values.extend([token]);
                }
                TokenTree::Literal(_) if is_value => {
                    let path = syn::parse2::<syn::LitStr>(token.into()).and_then(|it| it.parse());
                    if let Ok(path @ syn::Path { .. }) = &path
                        && path.segments.len() > 1
                    {
                        self.visit_path(path);
                    }
                }
                _ if is_value => values.extend([token]),
                _ => {}
            }
        }
        self.add_token_paths(values);
    }
}
