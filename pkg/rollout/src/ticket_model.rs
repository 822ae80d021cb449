//! Checks the ticket protocol over every interleaving within small bounds: two nodes in two shards,
//! a budget of one, and one stage.
//!
//! The decisions are the controller's own: [`admission::admit`], with its gates, and [`ticket::next`]. The
//! pods around them are modelled here; the seeded property test covers the planners that make the real ones.

use k8s_openapi::jiff::Timestamp;
use shoal_runtime::{Ring, ShardId};
use stateright::{Checker, HasDiscoveries, Model, Property};

use crate::{
    api::{
        own::{
            ledger::Ledger,
            record::HeldTicket,
            report::{Basis, Candidate, Census, Report},
        },
        peer::{
            policy::{DEFAULT_COMPARTMENT, Limits},
            spec::Budget,
        },
    },
    coordinator::{
        admission::{self, Round},
        totals::Totals,
    },
    gates::compartment::Coverage,
    rules::ticket::{self, Standing},
    settings::RoundSize,
};

/// Each has one node, so a shard's number stands for its node too.
const SHARDS: [usize; 2] = [0, 1];
const LIMITS: Limits = Limits { budget: Budget { count: Some(1), percent: None }, strategy: None };
/// Bounds the search. It lets one of the two nodes decline a ticket.
const MOST_TICKETS: u64 = 3;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Node {
    version: u8,
    held: Option<HeldTicket>,
    cordoned: bool,
    done: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Pod {
    uid: u8,
    bound: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct StoredLedger {
    uid: String,
    version: u8,
    ledger: Ledger,
}

impl StoredLedger {
    fn new(uid: &str) -> Self {
        Self { uid: uid.into(), version: 0, ledger: Ledger { issued: vec![0; SHARDS.len()], ..Ledger::default() } }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Write {
    Node { shard: usize, node: Node },
    CreatePod { shard: usize },
    BindPod { shard: usize, uid: u8 },
    DeletePod { shard: usize, uid: u8 },
    Ledger(StoredLedger),
}

/// One shard, its node, and what it has cached and reported.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Shard {
    cached: StoredLedger,
    report: Option<Report>,
    node: Node,
    /// The node has the ignore label.
    ignored: bool,
    pod: Option<Pod>,
    pods_made: u8,
}

impl Shard {
    fn new(cached: StoredLedger) -> Self {
        Self { cached, report: None, node: Node::default(), ignored: false, pod: None, pods_made: 0 }
    }

    fn wants(&self) -> bool {
        !self.node.done && !self.ignored
    }

    fn has_pod(&self, uid: u8) -> bool {
        self.pod.is_some_and(|pod| pod.uid == uid)
    }

    fn is_disrupted(&self) -> bool {
        self.node.cordoned || self.pod.is_some_and(|pod| pod.bound)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct World {
    stored: StoredLedger,
    shards: [Shard; 2],
    /// A pod was bound to a node that had finished.
    repeated: bool,
    /// A former owner's write that has yet to land.
    late: Option<Write>,
    may_delay: bool,
    may_lose_ledger: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Delivery {
    Prompt,
    /// The write is delayed, and another replica takes over.
    Late,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Coordinate(Delivery),
    Work(usize, Delivery),
    Report(usize),
    Sync(usize),
    Land,
    Unignore,
    LoseLedger,
}

/// The protocol, and the parts of it that a test can take out.
struct Rules {
    ring: Ring,
    names: [String; 2],
    lose_ledger: bool,
    ledger_cas: bool,
    bind_step: bool,
}

impl Rules {
    fn new() -> Self {
        let ring = Ring::new(2.try_into().unwrap());
        let names = [0, 1].map(|shard| {
            (0..).map(|n| format!("n{shard}-{n}")).find(|name| ring.shard_of(name) == ShardId(shard)).unwrap()
        });
        Self { ring, names, lose_ledger: false, ledger_cas: true, bind_step: true }
    }

    /// The next write of the coordinator.
    fn coordinate(&self, world: &World) -> Option<Write> {
        let StoredLedger { uid, ledger, .. } = &world.stored;
        let current = world.shards.iter().map(|shard| shard.report.as_ref().filter(|one| one.basis.ledger == *uid));
        let round = Round {
            ring: &self.ring,
            ledger_uid: uid,
            compartments: &[(DEFAULT_COMPARTMENT, LIMITS)],
            totals: &Totals::new(current.collect::<Option<_>>()?),
            coverage: Coverage::Confirmed,
            now: Timestamp::UNIX_EPOCH,
            size: RoundSize::STORED,
            intake: None,
        };

        let next = admission::admit(ledger, &round).ok()??;
        let is_new = next != *ledger && next.last_ticket <= MOST_TICKETS;
        is_new.then(|| Write::Ledger(StoredLedger { ledger: next, ..world.stored.clone() }))
    }

    /// The next write of a node's shard.
    fn work(&self, world: &World, shard: usize) -> Option<Write> {
        let Shard { cached, node, pod, .. } = &world.shards[shard];
        let wants = world.shards[shard].wants();
        let standing = Standing { wants, may_start: true, mid_work: node.cordoned, busy: pod.is_some() };
        let offer = cached.ledger.ticket_for(&self.names[shard]).last();
        let held = ticket::next(node.held.as_ref(), &cached.uid, offer, standing, HeldTicket::default);
        let working = wants && held.as_ref().is_some_and(|held| held.open);

        let set = |node| Write::Node { shard, node };
        Some(match *pod {
            _ if held != node.held => set(Node { held, ..node.clone() }),
            Some(Pod { uid, .. }) if !working || !node.cordoned => Write::DeletePod { shard, uid },
            None if node.cordoned && node.done => set(Node { cordoned: false, ..node.clone() }),
            None if !working => return None,
            None if !node.cordoned => set(Node { cordoned: true, ..node.clone() }),
            None => Write::CreatePod { shard },
            Some(Pod { uid, bound: false }) => Write::BindPod { shard, uid },
            Some(Pod { bound: true, .. }) => set(Node { done: true, ..node.clone() }),
        })
    }

    fn report(&self, world: &World, shard: usize) -> Report {
        let Shard { cached, node, pod, .. } = &world.shards[shard];
        let name = &self.names[shard];
        let tickets = cached.ledger.ticket_for(name);
        let pending = tickets.filter(|one| !ticket::is_recorded(node.held.as_ref(), &cached.uid, one));
        let pending: Vec<_> = pending.map(|one| one.number).collect();

        let active = node.cordoned || pod.is_some() || node.held.as_ref().is_some_and(|held| held.open);
        let eligible = world.shards[shard].wants() && !active && pending.is_empty();
        let census = Census {
            members: 1,
            complete: (node.done && !active).into(),
            active: active.into(),
            working: active.into(),
            eligible: eligible.into(),
            candidates: Vec::from_iter(eligible.then(|| Candidate { node: name.clone(), ..Candidate::default() })),
            ..Census::default()
        };
        Report {
            basis: Basis { ledger: cached.uid.clone(), ..Basis::default() },
            seen: cached.ledger.issued[shard],
            pending,
            compartments: [(DEFAULT_COMPARTMENT.into(), census)].into(),
            ..Report::default()
        }
    }

    fn send(&self, world: &mut World, write: Write, delivery: Delivery) {
        match delivery {
            Delivery::Prompt => self.apply(world, write),
            Delivery::Late => {
                world.late = Some(write);
                world.may_delay = false;
            }
        }
    }

    /// Whether the API server finds a write's precondition met.
    fn accepts(&self, world: &World, write: &Write) -> bool {
        match write {
            Write::Node { shard, node } => node.version == world.shards[*shard].node.version,
            Write::CreatePod { shard } => world.shards[*shard].pod.is_none(),
            Write::BindPod { shard, uid } | Write::DeletePod { shard, uid } => world.shards[*shard].has_pod(*uid),
            Write::Ledger(_) if !self.ledger_cas => true,
            Write::Ledger(next) => next.uid == world.stored.uid && next.version == world.stored.version,
        }
    }

    fn apply(&self, world: &mut World, write: Write) {
        if !self.accepts(world, &write) {
            return;
        }
        match write {
            Write::Node { shard, node } => world.shards[shard].node = Node { version: node.version + 1, ..node },
            Write::CreatePod { shard } => {
                let shard = &mut world.shards[shard];
                let bound = !self.bind_step;
                shard.pods_made += 1;
                shard.pod = Some(Pod { uid: shard.pods_made, bound });
                world.repeated |= bound && shard.node.done;
            }
            Write::BindPod { shard, uid } => {
                let shard = &mut world.shards[shard];
                world.repeated |= shard.node.done && shard.pod.is_some_and(|pod| !pod.bound);
                shard.pod = Some(Pod { uid, bound: true });
            }
            Write::DeletePod { shard, .. } => world.shards[shard].pod = None,
            Write::Ledger(next) => world.stored = StoredLedger { version: world.stored.version + 1, ..next },
        }
    }
}

impl Model for Rules {
    type State = World;
    type Action = Step;

    /// A search has either a lost ledger or a node that is ignored at first.
    fn init_states(&self) -> Vec<World> {
        let stored = StoredLedger::new("first");
        let first = Shard { ignored: !self.lose_ledger, ..Shard::new(stored.clone()) };
        let shards = [first, Shard::new(stored.clone())];
        vec![World { stored, shards, repeated: false, late: None, may_delay: true, may_lose_ledger: self.lose_ledger }]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        let deliveries = if world.may_delay { &[Delivery::Prompt, Delivery::Late][..] } else { &[Delivery::Prompt] };
        for delivery in deliveries {
            steps.push(Step::Coordinate(*delivery));
            steps.extend(SHARDS.map(|shard| Step::Work(shard, *delivery)));
        }
        steps.extend(SHARDS.map(Step::Report));
        steps.extend(SHARDS.map(Step::Sync));
        steps.extend([Step::Land, Step::Unignore]);
        if world.may_lose_ledger {
            steps.push(Step::LoseLedger);
        }
    }

    fn next_state(&self, before: &World, step: Step) -> Option<World> {
        let mut world = before.clone();
        match step {
            Step::Coordinate(delivery) => self.send(&mut world, self.coordinate(before)?, delivery),
            Step::Work(shard, delivery) => self.send(&mut world, self.work(before, shard)?, delivery),
            Step::Report(shard) => world.shards[shard].report = Some(self.report(before, shard)),
            Step::Sync(shard) => world.shards[shard].cached = before.stored.clone(),
            Step::Land => {
                let late = world.late.take()?;
                self.apply(&mut world, late);
            }
            Step::Unignore => world.shards[0].ignored = false,
            Step::LoseLedger => {
                world.stored = StoredLedger::new("second");
                world.may_lose_ledger = false;
            }
        }
        Some(world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always("within the budget", |_, world: &World| {
                world.shards.iter().filter(|shard| shard.is_disrupted()).count() <= 1
            }),
            Property::always("no stage twice", |_, world: &World| !world.repeated),
            Property::sometimes("all finish", |_, world: &World| {
                world.shards.iter().all(|shard| shard.node.done && !shard.node.cordoned)
            }),
        ]
    }
}

#[test]
fn the_budget_holds_through_stale_reads_late_writes_and_a_lost_ledger() {
    for lose_ledger in [false, true] {
        let checker = Rules { lose_ledger, ..Rules::new() }.checker().spawn_bfs().join();
        println!("{} states", checker.unique_state_count());
        checker.assert_properties();
    }
}

#[test]
fn without_the_ledgers_compare_and_swap_the_budget_is_overspent() {
    let checker = Rules { ledger_cas: false, ..Rules::new() }.checker().finish_when(HasDiscoveries::AnyFailures);
    checker.spawn_bfs().join().assert_any_discovery("within the budget");
}

#[test]
fn without_the_bind_step_a_stage_runs_again() {
    Rules { bind_step: false, ..Rules::new() }.checker().spawn_bfs().join().assert_any_discovery("no stage twice");
}
