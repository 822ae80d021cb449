//! One NGINX: starts it, tests each configuration, and loads those that differ.

mod certificates;
mod layout;
mod program;
mod render;
mod server;

pub(crate) use self::server::{Loaded, Nginx};
