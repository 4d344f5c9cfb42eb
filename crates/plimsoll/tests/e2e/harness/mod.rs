//! Starts clusters, builds objects and sends them.

mod api;
mod assertions;
mod cluster;
mod command;
mod cpu;
mod environment;
mod load;
mod objects;
mod policies;
mod quotas;
mod rbac;
mod recovery;
mod replica;
mod retry;
mod scaling;
mod status;
mod wait;
mod webhook;
mod webhook_client;

pub(crate) use anyhow::{Context, Result, ensure};
pub(crate) use serde_json::{Value, json};

pub(crate) use self::api::*;
pub(crate) use self::assertions::*;
pub(crate) use self::cluster::*;
pub(crate) use self::command::*;
pub(crate) use self::cpu::*;
pub(crate) use self::environment::*;
pub(crate) use self::load::*;
pub(crate) use self::objects::*;
pub(crate) use self::policies::*;
pub(crate) use self::rbac::*;
pub(crate) use self::recovery::*;
pub(crate) use self::replica::*;
pub(crate) use self::scaling::*;
pub(crate) use self::status::*;
pub(crate) use self::wait::*;
pub(crate) use self::webhook::*;
pub(crate) use self::webhook_client::*;
pub(crate) use crate::runner::output::log_line;
pub(crate) use crate::runner::scenario::{Scenario, async_test, scenario, sync_test};
