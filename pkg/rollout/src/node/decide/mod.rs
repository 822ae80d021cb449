//! The rules that several phases share. Each is a pure function of the facts.

pub mod drain;
pub mod stages;
pub mod trouble;
