//! `shoal run`: one replica.

mod preflight;
pub mod proxy;
mod serve;
mod settings;
mod values;

use anyhow::Result;
use futures::future::try_join_all;
use shoal_runtime::{Metrics, Shards};
use tracing::info;

use self::settings::Controller;
pub use self::{
    settings::Args,
    values::{bad_setting, namespace},
};
use crate::telemetry;

pub async fn run(args: Args) -> Result<()> {
    args.check_environment()?;
    let _traces = telemetry::start(&args.logs, &args.runtime().identity)?;
    let listeners = serve::bind(&args.addresses()).await?;
    let shards = Shards::new(args.connection.config().await?, "shoal", args.runtime())?;
    let controllers = args.controllers();
    preflight::check(&shards.client(), &args.namespace, &controllers).await?;

    settings::warn_of_unused();
    shards.leave_on_signal()?;
    serve::spawn(listeners, &shards, Metrics::has_joined);
    info!(
        version = env!("CARGO_PKG_VERSION"),
        identity = args.runtime().identity,
        namespace = args.namespace,
        ?controllers,
        "starting"
    );
    let running = controllers.iter().map(async |controller| {
        anyhow::Ok(match controller {
            Controller::Rollout => shoal_rollout::run(&shards, args.rollout()).await,
            Controller::Routes => shards.run(shoal_routes::world(args.routes())).await,
            Controller::Scaler => shards.run(shoal_scaler::world(shoal_scaler::built_in())).await,
            Controller::Networks => shoal_networks::run(&shards, args.networks()?).await,
        }?)
    });
    try_join_all(running).await?;
    info!("handed over all shards; exiting");
    Ok(())
}
