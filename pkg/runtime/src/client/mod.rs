//! Sending requests. A shard's go through a `transport`, which checks its `permit` and keeps to its
//! ring's `throttle`.

pub(crate) mod clock;
pub(crate) mod permit;
pub(crate) mod read_errors;
pub(crate) mod throttle;
pub(crate) mod transport;

use kube::Client;

use crate::error::Error;

/// A client that never retries on its own, since a retry would skip the check of the permit.
pub(crate) fn connect(mut config: kube::Config) -> Result<Client, Error> {
    config.default_retry = false;
    Client::try_from(config).map_err(|error| Error::Client(error.into()))
}
