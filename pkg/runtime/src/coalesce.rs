//! When a shard's next pass is due, and what it covers. Time is passed in.
//!
//! An event on an idle shard is due at once. Later ones collapse into one trailing pass, one
//! minimum interval after the last began. Targeted keys do not wait for the interval.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use tokio::time::Instant;

/// First in, first out, and each key once.
#[derive(Default)]
struct Queue {
    order: VecDeque<String>,
    members: BTreeSet<String>,
}

impl Queue {
    fn push(&mut self, key: &str) {
        if !self.members.contains(key) {
            self.members.insert(key.into());
            self.order.push_back(key.into());
        }
    }

    fn remove(&mut self, key: &str) -> bool {
        self.members.remove(key)
            && self.order.iter().position(|one| one == key).and_then(|at| self.order.remove(at)).is_some()
    }

    fn take(&mut self, most: usize, into: &mut BTreeSet<String>) {
        for key in self.order.drain(..most.min(self.order.len())) {
            self.members.remove(&key);
            into.insert(key);
        }
    }
}

/// What a pass was started for.
#[derive(Debug, Default)]
pub(crate) struct Trigger {
    pub whole: bool,
    /// Subjects whose turn it is. A whole pass serves them first.
    pub keys: BTreeSet<String>,
    /// How many subjects wait for later passes.
    pub backlog: usize,
    /// Which they are, in a whole pass.
    pub queued: BTreeSet<String>,
    pub events: u64,
    pub first_event: Option<Instant>,
}

impl Trigger {
    pub fn name(&self) -> &'static str {
        match (self.whole, self.keys.is_empty()) {
            (true, _) => "whole",
            (false, false) => "targeted",
            (false, true) => "chores",
        }
    }
}

pub(crate) struct Coalescer {
    min_interval: Duration,
    last_whole: Option<Instant>,
    whole: Option<Instant>,
    fresh: Queue,
    /// Subjects that an earlier pass had no allowance left for.
    backlog: Queue,
    /// Subjects that never wait behind others.
    pub urgent: BTreeSet<String>,
    /// When either queue last went from empty to not.
    queued: Option<Instant>,
    timers: BTreeMap<String, Instant>,
    chores: Option<Instant>,
    events: u64,
    first_event: Option<Instant>,
}

fn earliest(slot: &mut Option<Instant>, at: Instant) {
    *slot = Some(slot.map_or(at, |known| known.min(at)));
}

impl Coalescer {
    pub fn new(min_interval: Duration) -> Self {
        Self {
            min_interval,
            last_whole: None,
            whole: None,
            fresh: Queue::default(),
            backlog: Queue::default(),
            urgent: BTreeSet::new(),
            queued: None,
            timers: BTreeMap::new(),
            chores: None,
            events: 0,
            first_event: None,
        }
    }

    pub fn event(&mut self, key: Option<&str>, now: Instant) {
        self.events += 1;
        self.first_event.get_or_insert(now);
        match key {
            Some(key) => self.resume(key, now),
            None => self.whole_at(now),
        }
    }

    pub fn whole_at(&mut self, at: Instant) {
        earliest(&mut self.whole, at);
    }

    pub fn key_at(&mut self, key: &str, at: Instant) {
        self.timers.entry(key.into()).and_modify(|known| *known = at.min(*known)).or_insert(at);
    }

    /// Puts a subject among those served first.
    pub fn resume(&mut self, key: &str, now: Instant) {
        self.fresh.push(key);
        earliest(&mut self.queued, now);
    }

    pub fn postpone(&mut self, key: &str, now: Instant) {
        if !self.fresh.members.contains(key) {
            self.backlog.push(key);
        }
        earliest(&mut self.queued, now);
    }

    /// Labels and doubts need the shard's task, but no pass.
    pub fn chores(&mut self, at: Instant) {
        earliest(&mut self.chores, at);
    }

    fn whole_due(&self) -> Option<Instant> {
        let wanted = self.whole?;
        Some(self.last_whole.map_or(wanted, |last| wanted.max(last + self.min_interval)))
    }

    pub fn due(&self) -> Option<Instant> {
        [self.whole_due(), self.queued, self.chores, self.timers.values().min().copied()].into_iter().flatten().min()
    }

    /// Takes what is due, with at most `most` keys beside the urgent ones. The pass must set again any timer it still wants.
    pub fn take(&mut self, now: Instant, most: usize) -> Trigger {
        let fired: Vec<_> = self.timers.extract_if(.., |_, at| *at <= now).collect();
        fired.iter().for_each(|(key, _)| self.fresh.push(key));
        self.chores = self.chores.filter(|at| *at > now);

        let whole = self.whole_due().is_some_and(|due| due <= now);
        if whole {
            (self.whole, self.last_whole) = (None, Some(now));
            self.timers.clear();
        }
        // A quarter goes to the backlog, so that steady events cannot starve it.
        let mut keys = BTreeSet::new();
        self.backlog.take(most.div_ceil(4), &mut keys);
        self.fresh.take(most - keys.len(), &mut keys);
        self.backlog.take(most - keys.len(), &mut keys);
        keys.extend(self.urgent.iter().filter(|key| self.fresh.remove(key)).cloned());
        keys.iter().for_each(|key| _ = self.timers.remove(key));
        let backlog = self.fresh.order.len() + self.backlog.order.len();
        self.queued = (backlog > 0).then_some(now);

        if !whole && keys.is_empty() {
            return Trigger::default();
        }
        let waiting = self.fresh.order.iter().chain(&self.backlog.order).filter(|key| !keys.contains(*key));
        let queued = if whole { waiting.cloned().collect() } else { BTreeSet::new() };
        let (events, first_event) = (std::mem::take(&mut self.events), self.first_event.take());
        Trigger { whole, keys, backlog, queued, events, first_event }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_lone_event_is_due_at_once_and_a_burst_trails_once() {
        let (mut coalescer, start) = (Coalescer::new(SECOND), Instant::now());
        assert_eq!(coalescer.due(), None);
        coalescer.event(None, start);
        assert_eq!(coalescer.due(), Some(start));
        assert!(coalescer.take(start, 8).whole);

        (0..1000).for_each(|i| coalescer.event(None, start + SECOND * i / 1000));
        assert_eq!(coalescer.due(), Some(start + SECOND));
        assert!(!coalescer.take(start + SECOND / 2, 8).whole);
        let trailing = coalescer.take(start + SECOND, 8);
        assert_eq!((trailing.whole, trailing.events), (true, 1000));
        assert_eq!(coalescer.due(), None);
    }

    #[test]
    fn a_targeted_event_does_not_wait_for_the_interval() {
        let (mut coalescer, start) = (Coalescer::new(SECOND), Instant::now());
        coalescer.event(None, start);
        coalescer.take(start, 8);
        coalescer.event(None, start);
        coalescer.event(Some("a"), start);
        let trigger = coalescer.take(start, 8);
        assert_eq!((trigger.whole, trigger.keys.len()), (false, 1));
        assert_eq!(coalescer.due(), Some(start + SECOND));
    }

    #[test]
    fn an_urgent_subject_passes_the_queue_and_a_whole_pass_knows_who_is_left() {
        let (mut coalescer, start) = (Coalescer::new(SECOND), Instant::now());
        coalescer.urgent.insert("urgent".into());
        [Some("a"), Some("b"), Some("urgent"), None].into_iter().for_each(|key| coalescer.event(key, start));
        let trigger = coalescer.take(start, 1);
        assert_eq!((trigger.keys, trigger.queued), (["a".into(), "urgent".into()].into(), ["b".into()].into()));
        assert_eq!(coalescer.take(start, 8).keys, ["b".into()].into());
    }

    #[test]
    fn under_any_churn_every_event_is_served_in_bounded_time() {
        for seed in 0..50 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut coalescer, mut now) = (Coalescer::new(SECOND), Instant::now());
            let mut waiting: BTreeMap<Option<String>, Instant> = BTreeMap::new();
            (0..40).for_each(|i| coalescer.postpone(&format!("old-{i}"), now));
            waiting.extend((0..40).map(|i| (Some(format!("old-{i}")), now)));
            for _ in 0..300 {
                for _ in 0..rng.usize(..20) {
                    let key = rng.bool().then(|| rng.u8(..30).to_string());
                    coalescer.event(key.as_deref(), now);
                    waiting.entry(key).or_insert(now);
                }
                let trigger = coalescer.take(now, 8);
                waiting.retain(|key, _| key.as_ref().map_or(!trigger.whole, |key| !trigger.keys.contains(key)));
                assert!(waiting.values().all(|since| now - *since <= SECOND), "seed {seed}");
                now += SECOND / 20;
            }
        }
    }
}
