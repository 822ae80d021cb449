//! Watches the ring's Leases. This only makes rounds prompt; every decision rests on a listing.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    ResourceExt,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event, watcher},
    },
};

use super::{
    layout::{newer_format, read_member},
    member::Member,
    records::Role,
};
use crate::{client::read_errors::Read, request::failure::Failure, ring::ShardId};

pub(super) async fn watch_forever(member: &Member) {
    let config = watcher::Config::default().labels_from(&member.layout.selector());
    let mut events = watcher(member.api.leases.clone(), config).default_backoff().boxed();
    let mut watch = Watch { member, declines_by_uid: BTreeMap::new() };
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Apply(lease)) => watch.changed(&lease),
            Ok(Event::Delete(lease)) => watch.left(&lease).await,
            Ok(Event::Init) => watch.declines_by_uid.clear(),
            Ok(Event::InitApply(_) | Event::InitDone) => {}
            Err(error) => report(member, error),
        }
    }
}

fn report(member: &Member, error: watcher::Error) {
    match error {
        watcher::Error::InitialListFailed(error) => member.report(Read::List, &error.into()),
        watcher::Error::WatchStartFailed(error) | watcher::Error::WatchFailed(error) => {
            member.report(Read::Watch, &error.into());
        }
        watcher::Error::WatchError(status) => member.report(Read::Watch, &Failure::from(*status)),
        other => member.report(Read::Watch, &Failure::other(other)),
    }
}

struct Watch<'a> {
    member: &'a Member,
    /// What each member declined when it was last heard from.
    declines_by_uid: BTreeMap<String, BTreeSet<ShardId>>,
}

impl Watch<'_> {
    /// `None` unless it is a member's Lease that can be read.
    fn member_uid(&self, lease: &Lease) -> Option<String> {
        let is_members = self.member.layout.role(lease) == Some(Role::Member);
        lease.uid().filter(|_| is_members && newer_format(lease).is_none())
    }

    fn changed(&mut self, lease: &Lease) {
        if let Some(uid) = self.member_uid(lease) {
            let other = read_member(lease);
            self.member.state.lock().protocol.saw_beat(&uid, other.beat, self.member.now());
            let is_only_a_renewal = self.declines_by_uid.get(&uid) == Some(&other.declines);
            if is_only_a_renewal {
                return;
            }
            self.declines_by_uid.insert(uid, other.declines);
        }
        self.member.decide_now.notify_one();
    }

    async fn left(&mut self, lease: &Lease) {
        // Losing its label looks the same on the watch, and then renewals may have followed.
        if let Some(uid) = self.member_uid(lease)
            && self.member.api.is_absent(&lease.name_any()).await
        {
            self.declines_by_uid.remove(&uid);
            self.member.state.lock().protocol.saw_deleted(&uid, read_member(lease).beat, self.member.now());
        }
        self.member.decide_now.notify_one();
    }
}
