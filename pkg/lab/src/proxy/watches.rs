//! The open watches of one replica, which can be silenced or expired all at once.

use std::{
    pin::pin,
    sync::atomic::{AtomicU64, Ordering},
};

use bytes::Bytes;
use futures::{Stream, StreamExt, channel::mpsc};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::{sync::oneshot, time::Instant};
use tokio_util::task::AbortOnDropHandle;

const GONE: &str = "{\"type\":\"ERROR\",\"object\":{\"kind\":\"Status\",\"reason\":\"Expired\",\"code\":410}}\n";

#[derive(Default)]
pub(super) struct Watches {
    open: Mutex<Vec<Open>>,
    era: AtomicU64,
}

struct Open {
    path: String,
    /// Dropping it expires the watch.
    expiry: oneshot::Sender<()>,
}

/// The time between two silencings. A watch delivers only in the era that it was opened in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Era(u64);

/// What came from the API server, and when.
pub(super) struct Arrival {
    pub at: Instant,
    /// `None` for the watch's end, which is delayed like all else.
    pub chunk: Option<Bytes>,
}

impl Watches {
    pub fn era(&self) -> Era {
        Era(self.era.load(Ordering::SeqCst))
    }

    pub fn silence(&self) {
        self.era.fetch_add(1, Ordering::SeqCst);
    }

    pub fn expire(&self) {
        self.open.lock().clear();
    }

    pub fn count(&self, path: &str) -> usize {
        self.open.lock().iter().filter(|watch| watch.path == path && !watch.expiry.is_closed()).count()
    }

    /// Reads a watch ahead, so that lag delays every event alike instead of adding up.
    pub fn read_ahead(&self, path: &str, body: kube::client::Body) -> impl Stream<Item = Arrival> + use<> {
        let (expiry, expired) = oneshot::channel();
        let mut open = self.open.lock();
        open.retain(|watch| !watch.expiry.is_closed());
        open.push(Open { path: path.into(), expiry });

        let (sender, arrivals) = mpsc::unbounded();
        let reader = AbortOnDropHandle::new(tokio::spawn(read(body, expired, sender)));
        arrivals.inspect(move |_| {
            let _lives_as_long_as_the_stream = &reader;
        })
    }
}

async fn read(body: kube::client::Body, expired: oneshot::Receiver<()>, arrivals: mpsc::UnboundedSender<Arrival>) {
    // This task ends with the receiver, so a failed send needs no answer.
    let pass_on = |chunk| arrivals.unbounded_send(Arrival { at: Instant::now(), chunk }).ok();

    let mut chunks = pin!(body.into_data_stream().take_until(expired));
    while let Some(Ok(chunk)) = chunks.next().await {
        pass_on(Some(chunk));
    }
    let has_expired = chunks.is_stopped();
    pass_on(has_expired.then_some(Bytes::from(GONE)));
}
