//! Pins what a release stores and offers, and checks later code against those pins.
//!
//! Like the lab, it shares no code with shoal: it knows a release only through its binary and its source tree.

pub mod api;
pub mod history;
pub mod host;
pub mod interface;
pub mod record;
pub mod release;
pub mod scene;
pub mod snapshot;
pub mod upgrade;
