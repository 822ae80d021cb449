//! Checks the ticket protocol over every interleaving within small bounds: two nodes in two shards,
//! a budget of one, and one stage.
//!
//! The decisions are the controller's own, [`admission::admit`] and [`ticket::next`]. The pods around
//! them are modelled here; the seeded property test covers the planners that make the real ones.

use k8s_openapi::jiff::Timestamp;
use shoal_runtime::{Ring, ShardId};
use stateright::{Checker, Model, Property};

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
};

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
struct Stored {
    uid: String,
    version: u8,
    ledger: Ledger,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Write {
    Node(usize, Node),
    Create(usize),
    Bind(usize, u8),
    Delete(usize, u8),
    Ledger(Stored),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct World {
    stored: Stored,
    /// Each shard's cached ledger.
    cached: [Stored; 2],
    reports: [Option<Report>; 2],
    nodes: [Node; 2],
    pods: [Option<Pod>; 2],
    pods_made: [u8; 2],
    /// A pod was bound to a node that had finished.
    repeated: bool,
    ignored: bool,
    late: Option<Write>,
    may_delay: bool,
    may_lose_ledger: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    /// A coordinator's pass. If `true`, its write is delayed and another takes over.
    Coordinate(bool),
    StagePod(usize, bool),
    Report(usize),
    Sync(usize),
    Land,
    Unignore,
    LoseLedger,
}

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

    fn coordinate(&self, world: &World) -> Option<Write> {
        let current =
            world.reports.iter().map(|report| report.as_ref().filter(|one| one.basis.ledger == world.stored.uid));
        let totals = &Totals::new(current.collect::<Option<_>>()?);
        let compartments =
            &[(DEFAULT_COMPARTMENT, Limits { budget: Budget { count: Some(1), percent: None }, strategy: None })];
        let Stored { uid, ledger, .. } = &world.stored;
        let round = Round {
            ring: &self.ring,
            ledger_uid: uid,
            compartments,
            totals,
            coverage: Coverage::Confirmed,
            now: Timestamp::UNIX_EPOCH,
        };
        let next = admission::admit(ledger, &round).ok()??;
        (next != *ledger && next.last_ticket <= 3)
            .then(|| Write::Ledger(Stored { ledger: next, ..world.stored.clone() }))
    }

    fn wants(world: &World, index: usize) -> bool {
        !(world.nodes[index].done || world.ignored && index == 0)
    }

    /// The next write of a node's shard.
    fn work(&self, world: &World, index: usize) -> Option<Write> {
        let (node, pod, cached) = (&world.nodes[index], world.pods[index], &world.cached[index]);
        let wants = Self::wants(world, index);
        let standing = Standing { wants, may_start: true, mid_work: node.cordoned, busy: pod.is_some() };
        let offer = cached.ledger.ticket_for(&self.names[index]).last();
        let held = ticket::next(node.held.as_ref(), &cached.uid, offer, standing, HeldTicket::default);
        let working = wants && held.as_ref().is_some_and(|held| held.open);
        let set = |next| Write::Node(index, next);
        Some(match pod {
            _ if held != node.held => set(Node { held, ..node.clone() }),
            Some(pod) if !working || !node.cordoned => Write::Delete(index, pod.uid),
            None if node.cordoned && node.done => set(Node { cordoned: false, ..node.clone() }),
            None if !working => return None,
            None if !node.cordoned => set(Node { cordoned: true, ..node.clone() }),
            None => Write::Create(index),
            Some(Pod { uid, bound: false }) => Write::Bind(index, uid),
            Some(Pod { bound: true, .. }) => set(Node { done: true, ..node.clone() }),
        })
    }

    fn report(&self, world: &World, index: usize) -> Report {
        let (node, cached, name) = (&world.nodes[index], &world.cached[index], &self.names[index]);
        let pending =
            cached.ledger.ticket_for(name).filter(|one| !ticket::is_recorded(node.held.as_ref(), &cached.uid, one));
        let pending: Vec<_> = pending.map(|one| one.number).collect();
        let active = node.cordoned || world.pods[index].is_some() || node.held.as_ref().is_some_and(|held| held.open);
        let eligible = Self::wants(world, index) && !active && pending.is_empty();
        let census = Census {
            members: 1,
            complete: (node.done && !active).into(),
            active: active.into(),
            working: active.into(),
            eligible: eligible.into(),
            candidates: Vec::from_iter(eligible.then(|| Candidate { node: name.clone(), ..Candidate::default() })),
            ..Census::default()
        };
        let (basis, compartments) =
            (Basis { ledger: cached.uid.clone(), ..Basis::default() }, [(DEFAULT_COMPARTMENT.into(), census)].into());
        Report { basis, seen: cached.ledger.issued[index], pending, compartments, ..Report::default() }
    }

    /// What the API server does with a write.
    fn apply(&self, world: &mut World, write: Write) {
        let has = |index: usize, uid| world.pods[index].is_some_and(|pod| pod.uid == uid);
        match write {
            Write::Node(index, next) if next.version == world.nodes[index].version => {
                world.nodes[index] = Node { version: next.version + 1, ..next }
            }
            Write::Create(index) if world.pods[index].is_none() => {
                world.pods_made[index] += 1;
                world.pods[index] = Some(Pod { uid: world.pods_made[index], bound: !self.bind_step });
                world.repeated |= !self.bind_step && world.nodes[index].done;
            }
            Write::Bind(index, uid) if has(index, uid) => {
                world.repeated |= world.nodes[index].done && world.pods[index].is_some_and(|pod| !pod.bound);
                world.pods[index] = Some(Pod { uid, bound: true });
            }
            Write::Delete(index, uid) if has(index, uid) => world.pods[index] = None,
            Write::Ledger(next)
                if !self.ledger_cas || (&next.uid, next.version) == (&world.stored.uid, world.stored.version) =>
            {
                world.stored = Stored { version: world.stored.version + 1, ..next };
            }
            Write::Node(..) | Write::Create(_) | Write::Bind(..) | Write::Delete(..) | Write::Ledger(_) => {}
        }
    }
}

fn new_ledger(uid: &str) -> Stored {
    Stored { uid: uid.into(), version: 0, ledger: Ledger { issued: vec![0; 2], ..Ledger::default() } }
}

impl Model for Rules {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        let (stored, (reports, nodes, pods, pods_made)) = (new_ledger("first"), Default::default());
        let cached = [stored.clone(), stored.clone()];
        let may_lose_ledger = self.lose_ledger;
        vec![World {
            stored,
            cached,
            reports,
            nodes,
            pods,
            pods_made,
            repeated: false,
            ignored: !may_lose_ledger,
            late: None,
            may_delay: true,
            may_lose_ledger,
        }]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        for late in [false].into_iter().chain(world.may_delay.then_some(true)) {
            steps.extend([Step::Coordinate(late), Step::StagePod(0, late), Step::StagePod(1, late)]);
        }
        steps.extend([Step::Report(0), Step::Report(1), Step::Sync(0), Step::Sync(1), Step::Land, Step::Unignore]);
        steps.extend(world.may_lose_ledger.then_some(Step::LoseLedger));
    }

    fn next_state(&self, before: &World, step: Step) -> Option<World> {
        let mut world = before.clone();
        let mut send = |write, late| match late {
            true => (world.late, world.may_delay) = (Some(write), false),
            false => self.apply(&mut world, write),
        };
        match step {
            Step::Coordinate(late) => send(self.coordinate(before)?, late),
            Step::StagePod(index, late) => send(self.work(before, index)?, late),
            Step::Land => {
                send(before.late.clone()?, false);
                world.late = None;
            }
            Step::Report(index) => world.reports[index] = Some(self.report(before, index)),
            Step::Sync(index) => world.cached[index] = before.stored.clone(),
            Step::Unignore => world.ignored = false,
            Step::LoseLedger => (world.stored, world.may_lose_ledger) = (new_ledger("second"), false),
        }
        Some(world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always("within the budget", |_, world: &World| {
                (0..2)
                    .filter(|index| world.nodes[*index].cordoned || world.pods[*index].is_some_and(|pod| pod.bound))
                    .count()
                    <= 1
            }),
            Property::always("no stage twice", |_, world: &World| !world.repeated),
            Property::sometimes("all finish", |_, world: &World| {
                world.nodes.iter().all(|node| node.done && !node.cordoned)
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
    let until = stateright::HasDiscoveries::AnyFailures;
    Rules { ledger_cas: false, ..Rules::new() }
        .checker()
        .finish_when(until)
        .spawn_bfs()
        .join()
        .assert_any_discovery("within the budget");
}

#[test]
fn without_the_bind_step_a_stage_runs_again() {
    Rules { bind_step: false, ..Rules::new() }.checker().spawn_bfs().join().assert_any_discovery("no stage twice");
}
