//! The functions, in a module for each of CEL's libraries.
//!
//! The interpreter charges one pass over each argument that is a string or bytes. A function
//! charges for all its other work.

mod conversions;
mod format;
mod function;
mod lists;
mod optionals;
mod quantities;
mod regex;
mod strings;
mod time;

use super::ResultType;
use super::operators::Operator;
use super::value::Value;
pub(super) use function::Function;
pub(super) use regex::RegexFunction;

pub(super) static NOT: Function =
    Function::new("!", 1..=1, ResultType::Bool, |args, _| Ok(Value::Bool(!args[0].get_bool()?)));
pub(super) static NEGATE: Function =
    Function::new("-", 1..=1, ResultType::Amount, |args, cost_limit| match &args[0] {
        Value::Double(number) => Ok(Value::Double(-number)),
        duration @ Value::Duration(_) => {
            Operator::Subtract.apply(&Value::Duration(0), duration, cost_limit)
        }
        other => Operator::Subtract.apply(&Value::Int(0), other, cost_limit),
    });

pub(super) fn find_function(name: &str) -> Option<&'static Function> {
    let libraries = [
        conversions::FUNCTIONS,
        lists::FUNCTIONS,
        optionals::FUNCTIONS,
        quantities::FUNCTIONS,
        strings::FUNCTIONS,
        time::FUNCTIONS,
    ];
    libraries.into_iter().flatten().find(|function| function.name == name)
}
