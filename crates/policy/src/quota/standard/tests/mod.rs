mod denials;
mod recorded;
mod statuses;
mod updates;
mod validation;
