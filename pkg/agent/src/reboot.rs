//! A reboot. Only a later run, under a new boot ID, can know that it took place.
//!
//! Stored data: a `.pending` file beside the reboot's flag holds the boot ID from before, as the
//! kernel gave it. Any other content counts as proof of a reboot, so the file can have no version
//! and no further field. A new format takes a new file name.

use std::{
    fs,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};

use crate::{files, host::Host};

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
/// A host that is still up this long after `reboot` returned is not rebooting.
const TAKES_HOLD: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(50);

/// Sets `flag` if the host has rebooted since an earlier run asked it to. Otherwise it calls `reboot`, and fails.
pub fn ensure_rebooted(host: &Host, flag: &Path, reboot: impl FnOnce() -> Result<()>) -> Result<()> {
    let boot_id = fs::read_to_string(BOOT_ID).context("cannot read the host's boot ID")?;
    let pending = flag.with_extension("pending");

    let has_rebooted = fs::read_to_string(&pending).is_ok_and(|before| before.trim() != boot_id.trim());
    if has_rebooted {
        files::touch(flag)?;
        fs::remove_file(pending)?;
        return Ok(());
    }

    // The file stays whatever happens: a shutdown may well kill `reboot` itself.
    files::write(&pending, &boot_id)?;
    reboot()?;
    wait_for_shutdown(host)?;
    bail!("the host is going down; the next run will confirm the reboot")
}

fn wait_for_shutdown(host: &Host) -> Result<()> {
    let start = Instant::now();
    while !host.is_terminated() {
        ensure!(start.elapsed() < TAKES_HOLD, "the host is still up {TAKES_HOLD:?} after `reboot`");
        thread::sleep(POLL);
    }
    Ok(())
}
