//! Starts the tasks of one replica, and stops them in order.

mod replica;
mod shared_components;
mod tasks;

pub use replica::run;
