//! Ports for programs that must be told one before they start.

use std::{net::TcpListener, ops::Range, sync::LazyLock};

use anyhow::{Result, bail};
use parking_lot::Mutex;

/// Below the range that the kernel gives to outgoing connections.
const PORTS: Range<u16> = 11_000..31_000;
const MOST_TRIES: usize = 1000;

/// Ports are tried in turn, so one process gives none out twice. Each process starts at its own place.
static LAST_TRIED: LazyLock<Mutex<u16>> = LazyLock::new(|| Mutex::new(fastrand::u16(PORTS)));

/// A free loopback port.
pub fn free_port() -> Result<u16> {
    let mut port = LAST_TRIED.lock();
    for _ in 0..MOST_TRIES {
        *port = if *port + 1 == PORTS.end { PORTS.start } else { *port + 1 };
        if TcpListener::bind(("127.0.0.1", *port)).is_ok() {
            return Ok(*port);
        }
    }
    bail!("no free port")
}
