mod model;
mod properties;
mod scenarios;
