//! The syntax tree of an expression.

use super::library::{Function, RegexFunction};
use super::literal::Literal;
use super::operators::Operator;
use crate::user_regex::UserRegex;

#[derive(Debug)]
pub(super) enum Expr {
    Literal(Literal),
    Object,
    /// The macro variable with this index, from the outermost.
    Variable(usize),
    /// A field or an item. If it is optional, its absence does not set `has_missing_field`.
    Index {
        container: Box<Self>,
        key: Box<Self>,
        is_optional: bool,
    },
    /// Contains an optional `Index`.
    Has(Box<Self>),
    /// A comparison with `null`. It is true for a missing field, and does not set
    /// `has_missing_field`.
    IsNull(Box<Self>),
    List(Vec<Element<Self>>),
    Map(Vec<Element<[Self; 2]>>),
    Binary(Operator, Box<[Self; 2]>),
    /// `||` if `short_circuit_value` is true, and `&&` if it is false.
    Logical {
        short_circuit_value: bool,
        operands: Box<[Self; 2]>,
    },
    Conditional(Box<[Self; 3]>),
    /// `orValue` if `unwraps`, and otherwise `or`. The second operand is evaluated only if needed.
    Fallback {
        unwraps: bool,
        operands: Box<[Self; 2]>,
    },
    /// A receiver is the first argument.
    Call(&'static Function, Vec<Self>),
    /// The arguments are those other than the pattern.
    Regex(RegexFunction, UserRegex, Vec<Self>),
    Comprehension(Box<Comprehension>),
}

/// An item of a list literal, or an entry of a map literal.
#[derive(Debug)]
pub(super) struct Element<T> {
    pub content: T,
    /// Written with `?`: the element is omitted if its value is an empty optional.
    pub is_optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Macro {
    All,
    Exists,
    ExistsOne,
    Filter,
    TransformList,
    TransformMap,
    TransformMapEntry,
    SortBy,
    OptMap,
    OptFlatMap,
}

#[derive(Debug)]
pub(super) struct Comprehension {
    pub kind: Macro,
    /// One variable is an item of a list or a key of a map. Two are the index or key, and the value.
    pub has_two_variables: bool,
    pub range: Expr,
    pub filter: Option<Expr>,
    pub result: Option<Expr>,
}
