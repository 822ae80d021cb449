//! What the tests print as they go.

use std::{fmt::Display, sync::LazyLock, time::Instant};

/// With the time since the first line.
pub fn say(what: impl Display) {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    println!("{:6.1} s  {what}", START.elapsed().as_secs_f64());
}
