//! Child processes and scratch files that cannot outlive the lab, however it ends.

mod child;
mod port;
mod sandbox;
mod usage;

pub use nix::sys::signal::Signal;

pub(crate) use self::child::go;
pub use self::{
    child::{Process, run},
    port::free_port,
    sandbox::Sandbox,
    usage::Usage,
};
