//! Today's agent, on a scratch root with the flags and history that a release's agent left.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;
use shoal_release::{
    host::{Action, Host},
    release::Release,
};

const HISTORY: &str = "/etc/skyhook/history/kernel.json";

fn new_host() -> Result<Host> {
    Host::new(Path::new(env!("CARGO_BIN_EXE_shoal")))
}

fn restored(release: &Release, file: &str) -> Result<Host> {
    let host = new_host()?;
    host.restore(&release.read_json(file)?)?;
    Ok(host)
}

/// What an action that must succeed has run.
fn calls(host: &Host, action: Action) -> Result<Vec<String>> {
    let outcome = host.run(action)?;
    assert!(outcome.succeeded, "{action:?} failed");
    Ok(outcome.calls)
}

fn history(host: &Host) -> Result<Vec<Value>> {
    let mut file: Value = serde_json::from_str(&host.state()?[HISTORY])?;
    Ok(serde_json::from_value(file["history"].take())?)
}

#[test]
fn nothing_that_has_run_runs_again() -> Result<()> {
    for release in Release::all()? {
        let finished = restored(&release, "host/finished.json")?;
        for action in [Action::Mode("apply"), Action::RestartService, Action::Reboot, Action::Mode("post-interrupt")] {
            assert!(!new_host()?.run(action)?.calls.is_empty(), "{action:?} runs nothing on a new host either");
            assert_eq!(calls(&finished, action)?, [""; 0], "{action:?}");
        }
    }
    Ok(())
}

#[test]
fn a_reboot_that_the_release_began_is_confirmed_by_a_new_boot_alone() -> Result<()> {
    for release in Release::all()? {
        let still_up = restored(&release, "host/rebooting.json")?;
        assert_eq!(still_up.run(Action::Reboot)?.calls, ["reboot"]);

        let rebooted = restored(&release, "host/rebooting.json")?;
        rebooted.boot("second")?;
        assert_eq!(calls(&rebooted, Action::Reboot)?, [""; 0]);
        assert_eq!(calls(&rebooted, Action::Mode("post-interrupt"))?, ["after"]);
    }
    Ok(())
}

#[test]
fn an_upgrade_starts_from_the_recorded_version_and_keeps_the_history() -> Result<()> {
    for release in Release::all()? {
        let host = restored(&release, "host/finished.json")?;
        let before = history(&host)?;

        host.offer("2.0.0")?;
        assert_eq!(calls(&host, Action::Mode("upgrade"))?, ["1.0.0 2.0.0"]);
        calls(&host, Action::Mode("upgrade-check"))?;

        let after = history(&host)?;
        assert_eq!(after[0]["version"], "2.0.0");
        assert_eq!(after[1..], before);
    }
    Ok(())
}
