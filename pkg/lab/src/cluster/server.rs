//! An API server: an address, and the process that serves it while there is one.

use std::{net::SocketAddr, time::Duration};

use anyhow::Result;
use parking_lot::Mutex;

use crate::process::{Process, free_port};

pub struct ApiServer {
    pub url: String,
    pub(super) address: SocketAddr,
    process: Mutex<Option<Process>>,
}

impl ApiServer {
    /// Reserves a port, for a cluster to start it on.
    pub fn new() -> Result<Self> {
        Ok(Self::at(([127, 0, 0, 1], free_port()?).into()))
    }

    pub fn at(address: SocketAddr) -> Self {
        Self { url: format!("https://{address}"), address, process: Mutex::default() }
    }

    pub fn stop(&self) {
        *self.process.lock() = None;
    }

    pub(super) fn run_as(&self, process: Process) {
        *self.process.lock() = Some(process);
    }

    /// The end of its log, if it has exited by itself.
    pub(super) fn last_words(&self) -> Option<String> {
        let mut process = self.process.lock();
        let process = process.as_mut()?;
        process.exited().map(|_| process.log_tail())
    }

    /// Since it last started.
    pub(super) fn cpu(&self) -> Result<Duration> {
        match self.process.lock().as_ref() {
            Some(process) => Ok(process.usage()?.cpu),
            None => Ok(Duration::ZERO),
        }
    }
}
