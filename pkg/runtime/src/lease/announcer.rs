//! Tells people what listings show, in logs and gauges, without repeating itself.

use tracing::{error, warn};

use super::{
    member::Member,
    records::{Listing, Role, Unreadable},
};
use crate::{metrics::standing::RingSummary, ring::ShardCount};

#[derive(Default)]
pub(super) struct Announcer {
    count: Option<ShardCount>,
    unreadable: Vec<Unreadable>,
}

impl Announcer {
    pub fn announce(&mut self, member: &Member, listing: &Listing) {
        self.announce_unreadable(member, listing);
        if listing.unreadable_as(Role::Ring).is_some() {
            member.setup.metrics.withdrew_from_ring();
        }
        if let Some(count) = listing.count() {
            self.announce_count(member, listing, count);
        }
    }

    fn announce_count(&mut self, member: &Member, listing: &Listing, count: ShardCount) {
        let unowned = count.shards().filter(|shard| listing.owner(*shard).is_none()).count();
        member.setup.metrics.listed_ring(RingSummary { count, members: listing.members.len(), unowned });

        let wanted = member.setup.config.shards;
        if self.count != Some(count) && count != wanted {
            warn!(
                ring = member.ring(),
                "this replica is set to {wanted} shards, but {count} are in force; following the count in force"
            );
        }
        self.count = Some(count);
    }

    fn announce_unreadable(&mut self, member: &Member, listing: &Listing) {
        member.setup.metrics.found_unreadable_leases(listing.unreadable.len());
        for lease in listing.unreadable.iter().filter(|lease| !self.unreadable.contains(lease)) {
            let consequence = match lease.role {
                Role::Ring => "this replica stays out of the ring",
                Role::Member => "this replica will not revoke that member, nor take its shards",
                Role::Shard(_) => "this replica will not work on that shard",
            };
            error!(
                ring = member.ring(),
                lease = lease.name,
                format_version = lease.format_version,
                "a Lease has a format that only a later release can read; {consequence}"
            );
        }
        self.unreadable.clone_from(&listing.unreadable);
    }
}
