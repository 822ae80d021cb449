//! Names that need no cluster. Routes and metrics are checked in `cluster`, where replicas run anyway.

use std::path::Path;

use anyhow::Result;
use shoal_lab::workspace;
use shoal_release::{
    interface::{self, List},
    release::Release,
};

fn shoal() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_shoal"))
}

fn check(today: &List) -> Result<()> {
    Release::all()?.iter().try_for_each(|release| today.check(release))
}

#[test]
fn no_command_flag_or_setting_is_missing() -> Result<()> {
    check(&interface::commands(shoal())?)?;
    check(&interface::unlisted(shoal())?)
}

#[test]
fn no_crd_field_is_missing() -> Result<()> {
    check(&interface::crd_fields(shoal())?)
}

#[test]
fn no_chart_value_is_missing() -> Result<()> {
    check(&interface::chart_values(workspace())?)
}
