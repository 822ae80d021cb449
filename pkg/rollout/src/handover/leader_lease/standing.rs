//! What the checks of the peer's leader Lease add up to: whether to work, and what is worth saying.

use std::time::Duration;

use tokio::time::Instant;

use super::protocol::Holder;

/// An API server that has just started refuses everyone for a moment, so one refusal means little.
/// There is one a poll, so work still stops before the Lease can expire.
const MOST_REFUSALS: u32 = 8;
/// A shorter run of failures is routine, such as a renewal that another replica won.
const LASTING: Duration = Duration::from_secs(3);

/// Why one check failed.
pub(super) struct Failure {
    pub cause: String,
    kind: FailureKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FailureKind {
    /// 401 or 403.
    Refused,
    /// Any other answer of the API server.
    Rejected,
    Unanswered,
}

impl Failure {
    pub fn of(error: &kube::Error) -> Self {
        let kind = match error {
            kube::Error::Api(status) if matches!(status.code, 401 | 403) => FailureKind::Refused,
            kube::Error::Api(_) => FailureKind::Rejected,
            _ => FailureKind::Unanswered,
        };
        Self { cause: shoal_runtime::describe(error), kind }
    }

    pub fn timed_out(after: Duration) -> Self {
        Self { cause: format!("the API server did not answer in {after:?}"), kind: FailureKind::Unanswered }
    }
}

/// A change that belongs in the log.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum News {
    HeldBy(Holder),
    /// Checks keep failing. A replica that works goes on, and one that waits goes on waiting.
    Failing {
        cause: String,
    },
    /// Checks keep being refused, so the replica does not work.
    ShutOut {
        cause: String,
    },
    /// Checks succeed again, and the holder is the same.
    Recovered,
}

#[derive(Default)]
pub(super) struct Standing {
    /// `None` until a check succeeds, and again once this replica is shut out.
    holder: Option<Holder>,
    trouble: Option<Trouble>,
}

/// An unbroken run of failed checks.
struct Trouble {
    since: Instant,
    refusals: u32,
    told: Told,
}

/// The worst that the log has been told of one run of failures.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Told {
    Nothing,
    Failing,
    ShutOut,
}

impl Standing {
    pub fn may_work(&self) -> bool {
        self.holder == Some(Holder::Shoal)
    }

    pub fn knows_holder(&self) -> bool {
        self.holder.is_some()
    }

    pub fn note_holder(&mut self, holder: Holder) -> Option<News> {
        let ended_trouble = self.trouble.take();
        if self.holder.as_ref() != Some(&holder) {
            self.holder = Some(holder.clone());
            return Some(News::HeldBy(holder));
        }
        ended_trouble.is_some_and(|trouble| trouble.told != Told::Nothing).then_some(News::Recovered)
    }

    pub fn note_failure(&mut self, failure: Failure, now: Instant) -> Option<News> {
        let trouble = self.trouble.get_or_insert(Trouble { since: now, refusals: 0, told: Told::Nothing });
        if failure.kind == FailureKind::Refused {
            trouble.refusals = trouble.refusals.saturating_add(1);
        }

        // While the API server answers and refuses, the peer may take the Lease unseen. An outage
        // is different: it stops the peer too, and must move no shard.
        let is_shut_out = trouble.refusals >= MOST_REFUSALS && failure.kind != FailureKind::Unanswered;
        match trouble.told {
            Told::Nothing | Told::Failing if is_shut_out => {
                self.holder = None;
                trouble.told = Told::ShutOut;
                Some(News::ShutOut { cause: failure.cause })
            }
            Told::Nothing if now.duration_since(trouble.since) >= LASTING => {
                trouble.told = Told::Failing;
                Some(News::Failing { cause: failure.cause })
            }
            Told::Nothing | Told::Failing | Told::ShutOut => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at_work() -> Standing {
        let mut standing = Standing::default();
        assert_eq!(standing.note_holder(Holder::Shoal), Some(News::HeldBy(Holder::Shoal)));
        standing
    }

    /// Fails once a second, and returns all that is said.
    fn fail(standing: &mut Standing, kind: FailureKind, times: u32) -> Vec<News> {
        let start = Instant::now();
        let news = (0..times).filter_map(|second| {
            standing.note_failure(Failure { cause: "why".into(), kind }, start + Duration::from_secs(second.into()))
        });
        news.collect()
    }

    #[test]
    fn a_lost_race_is_not_news() {
        let mut standing = at_work();
        assert_eq!(fail(&mut standing, FailureKind::Rejected, 2), []);
        assert_eq!(standing.note_holder(Holder::Shoal), None);
    }

    #[test]
    fn a_lasting_failure_is_said_once_with_its_cause_and_stops_no_work() {
        let mut standing = at_work();
        for kind in [FailureKind::Unanswered, FailureKind::Rejected] {
            assert_eq!(fail(&mut standing, kind, 60), [News::Failing { cause: "why".into() }]);
            assert!(standing.may_work());
            assert_eq!(standing.note_holder(Holder::Shoal), Some(News::Recovered));
        }
    }

    #[test]
    fn the_eighth_refusal_stops_work_until_a_check_succeeds() {
        let mut standing = at_work();
        fail(&mut standing, FailureKind::Refused, 7);
        assert!(standing.may_work());
        assert_eq!(fail(&mut standing, FailureKind::Refused, 1), [News::ShutOut { cause: "why".into() }]);
        assert!(!standing.may_work());
        assert_eq!(fail(&mut standing, FailureKind::Refused, 60), []);
        assert_eq!(standing.note_holder(Holder::Shoal), Some(News::HeldBy(Holder::Shoal)));
        assert!(standing.may_work());
    }

    #[test]
    fn refusals_are_said_even_if_no_check_ever_succeeded() {
        let said = fail(&mut Standing::default(), FailureKind::Refused, 60);
        assert_eq!(said, [News::Failing { cause: "why".into() }, News::ShutOut { cause: "why".into() }]);
    }
}
