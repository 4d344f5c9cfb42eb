//! The static types that the parser checks.

/// The type of an expression's result, as far as it is known without an object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ResultType {
    Unknown,
    Bool,
    /// A number, a quantity, a string, or a list that may contain those.
    Amount,
    /// A map, bytes, a timestamp, a duration or a type.
    Other,
}
