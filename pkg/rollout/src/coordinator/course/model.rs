//! Checks a policy's waves, halt and rollback over every interleaving within small bounds: two nodes in two shards.
//!
//! The decisions are the controller's own: [`advance`], [`admission::admit`] and [`ticket::next`]. A node's work is two
//! writes here, and its visit and its report are modelled. `ticket_model` has the pods, and the nodes' late writes.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use shoal_runtime::{Ring, ShardId};
use stateright::{Checker, HasDiscoveries, Model, Property};

use crate::{
    api::{
        own::{
            course::{Aim, Course, RevisionNumber, WaveId},
            ledger::Ledger,
            record::HeldTicket,
            report::{Basis, Candidate, Census, Placed, Precedence, Report},
            revision::Orders,
            rollout_policy::RolloutPolicy,
            rollout_policy_rules,
            wave_census::WaveCensus,
        },
        peer::{
            policy::{DEFAULT_COMPARTMENT, Limits},
            spec::Budget,
        },
    },
    coordinator::{
        admission::{self, Round},
        course::advance::{Known, advance},
        totals::Totals,
    },
    gates::compartment::Coverage,
    rules::ticket::{self, Standing},
    settings::RoundSize,
    syntax::digest::digest,
};

const SHARDS: [usize; 2] = [0, 1];
const GOOD: RevisionNumber = 1;
const NEW: RevisionNumber = 2;
/// The clock moves in steps of this. A soak is shorter than one.
const TICK: Duration = Duration::from_secs(60);
/// Bounds the search. It is enough for both nodes to go forward and back.
const MOST_TICKETS: u64 = 4;

#[derive(Clone, Copy, PartialEq)]
enum Story {
    /// The budget would let both nodes start, and the canary's wave does not.
    Canary,
    /// The first node fails, and may recover. The budget has room for the second, which is ignored at first.
    Halt,
    /// With a budget of one, the second node falls ill or fails, and both go back.
    Rollback,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Visit {
    aim: Aim,
    wave: Option<WaveId>,
    healthy: Option<Timestamp>,
    failed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Node {
    /// `None` in mid-work.
    has: Option<RevisionNumber>,
    held: Option<HeldTicket>,
    visit: Option<Visit>,
    cordoned: bool,
    ill: bool,
    ignored: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct StoredLedger {
    uid: &'static str,
    ledger: Ledger,
}

impl StoredLedger {
    fn new(uid: &'static str, course: Course) -> Self {
        let ledger = Ledger { issued: vec![0; SHARDS.len()], course: Some(Box::new(course)), ..Ledger::default() };
        Self { uid, ledger }
    }

    fn course(&self) -> &Course {
        self.ledger.course.as_deref().unwrap()
    }

    fn basis(&self) -> Basis {
        Basis { ledger: self.uid.into(), context: digest(&self.course().terms()), ..Basis::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Shard {
    cached: StoredLedger,
    report: Option<Report>,
    node: Node,
}

impl Shard {
    fn goal(&self) -> RevisionNumber {
        let course = self.cached.course();
        course.fallback.filter(|_| course.rollback.is_some()).unwrap_or(NEW)
    }

    fn aim(&self) -> Aim {
        Aim { revision: NEW, back_to: Some(self.goal()).filter(|goal| *goal != NEW) }
    }

    fn has_work(&self) -> bool {
        self.node.has != Some(self.goal()) && !self.node.ignored
    }

    fn may_start(&self) -> bool {
        self.cached.course().standing_halt().is_none()
    }

    fn visit(&self) -> Option<&Visit> {
        self.node.visit.as_ref().filter(|visit| visit.aim == self.aim())
    }

    fn has_ticket(&self) -> bool {
        self.node.held.as_ref().is_some_and(|held| held.open)
    }
}

/// A write of the ledger that a former coordinator sent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct LateWrite {
    replaces: StoredLedger,
    with: StoredLedger,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct World {
    now: Timestamp,
    stored: StoredLedger,
    /// The revision's copy of the course.
    kept: Course,
    shards: [Shard; 2],
    late: Option<LateWrite>,
    /// A search has one late write or one lost ledger.
    may_go_wrong: bool,
    has_halted: bool,
    started_early: bool,
    admitted_in_halt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Coordinate,
    CoordinateLate,
    Land,
    Work(usize),
    Report(usize),
    Sync(usize),
    Tick,
    /// What the story has in store for a node.
    Twist(usize),
    LoseLedger,
}

/// The protocol, and the parts of it that a test can take out.
struct Rules {
    story: Story,
    policy: RolloutPolicy,
    budget: u32,
    ring: Ring,
    names: [String; 2],
    visits_keep_wave: bool,
    revision_keeps_halt: bool,
}

impl Rules {
    fn new(story: Story) -> Self {
        let (policy, budget) = match story {
            Story::Canary => (json!({"waves": [{"name": "canary", "size": 1, "soak": "30s"}]}), 2),
            Story::Halt => (json!({}), 2),
            Story::Rollback => (json!({"onHalt": "Rollback"}), 1),
        };
        let ring = Ring::new(2.try_into().unwrap());
        let names = [0, 1].map(|shard| {
            (0..).map(|n| format!("n{shard}-{n}")).find(|name| ring.shard_of(name) == ShardId(shard)).unwrap()
        });
        let policy = rollout_policy_rules::read(&policy).unwrap();
        Self { story, policy, budget, ring, names, visits_keep_wave: true, revision_keeps_halt: true }
    }

    /// The ledger that the coordinator would write next.
    fn coordinate(&self, world: &World) -> Option<StoredLedger> {
        let stored = &world.stored;
        let current = world.shards.iter().map(|shard| shard.report.as_ref().filter(|one| one.basis == stored.basis()));
        let totals = Totals::new(current.collect::<Option<_>>()?);
        let known = Known {
            now: world.now,
            policy: &self.policy,
            is_policy_usable: true,
            are_gates_open: true,
            totals: Some(&totals),
            orders: Orders::default(),
            good: Some(GOOD).filter(|_| self.story == Story::Rollback),
            rollout_uid: "uid",
            approval: None,
            breach: None,
            have_passed: &|_| true,
        };
        let mut ledger = stored.ledger.clone();
        if let Some(intake) = advance(stored.course(), &known, &mut ledger).intake {
            let limits = Limits { budget: Budget { count: Some(self.budget), percent: None }, strategy: None };
            let round = Round {
                ring: &self.ring,
                ledger_uid: stored.uid,
                compartments: &[(DEFAULT_COMPARTMENT, limits)],
                totals: &totals,
                coverage: Coverage::Confirmed,
                now: Timestamp::UNIX_EPOCH,
                size: RoundSize::STORED,
                intake: Some(&intake),
            };
            ledger = admission::admit(&ledger, &round).ok()?.unwrap_or(ledger);
        }
        (ledger.last_ticket <= MOST_TICKETS).then_some(StoredLedger { uid: stored.uid, ledger })
    }

    fn store(&self, world: &mut World, next: StoredLedger) {
        let is_new = |number| number > world.stored.ledger.last_ticket;
        let mut passes =
            next.ledger.tickets.iter().filter(|one| is_new(one.number)).filter_map(|one| one.pass.as_ref());
        world.has_halted |= next.course().is_stopped();
        world.admitted_in_halt |= world.has_halted && passes.any(|pass| pass.aim.back_to.is_none());
        if self.revision_keeps_halt {
            world.kept = next.course().lasting_part();
        }
        world.stored = next;
    }

    /// The node after its shard's next write.
    fn work(&self, world: &World, index: usize) -> Node {
        let shard = &world.shards[index];
        let mut node = shard.node.clone();
        let offer = shard.cached.ledger.ticket_for(&self.names[index]).last();
        let is_new = |offer: &&_| !ticket::is_recorded(node.held.as_ref(), shard.cached.uid, offer);
        let pass = offer.filter(is_new).and_then(|offer| offer.pass.as_ref());
        let pass = pass.filter(|pass| pass.aim == shard.aim() && shard.may_start() && shard.has_work());

        let wants = shard.has_work() && (shard.visit().is_some() || pass.is_some());
        let standing = Standing { wants, may_start: pass.is_some(), mid_work: node.cordoned, busy: false };
        let adoption = HeldTicket::default;
        node.held = ticket::next(node.held.as_ref(), shard.cached.uid, offer, standing, adoption);

        let is_carried_back = node.cordoned && shard.aim().back_to.is_some();
        if shard.visit().is_none() && (pass.is_some() || is_carried_back) {
            let wave = pass.and_then(|pass| pass.wave.clone()).filter(|_| self.visits_keep_wave);
            node.visit = Some(Visit { aim: shard.aim(), wave, healthy: None, failed: false });
            node.ill = false;
        }
        if node != shard.node || !shard.has_ticket() || shard.visit().is_none() || !shard.has_work() {
            return node;
        }

        if !node.cordoned {
            return Node { cordoned: true, has: None, ..node };
        }
        let fails = self.story == Story::Halt && index == 0;
        let visit = node.visit.map(|visit| Visit { failed: fails, healthy: (!fails).then_some(world.now), ..visit });
        Node { has: Some(shard.goal()), cordoned: fails, visit, ..node }
    }

    fn twist(&self, node: &mut Node) {
        let has_finished = node.has == Some(NEW) && node.held.as_ref().is_some_and(|held| !held.open);
        match (self.story, &mut node.visit) {
            (Story::Halt, None) => node.ignored = false,
            // It is mended and skipped, so that no report shows its failure any more.
            (Story::Halt, Some(visit)) if visit.failed => {
                visit.failed = false;
                visit.healthy = Some(Timestamp::UNIX_EPOCH);
                node.cordoned = false;
            }
            (Story::Rollback, Some(visit)) if has_finished => {
                visit.failed = true;
                node.ill = true;
            }
            (_, _) => {}
        }
    }

    fn report(&self, world: &World, index: usize) -> Report {
        let shard = &world.shards[index];
        let Shard { cached, node, .. } = shard;
        let name = &self.names[index];
        let tickets = cached.ledger.ticket_for(name);
        let pending = tickets.filter(|one| !ticket::is_recorded(node.held.as_ref(), cached.uid, one));
        let pending: Vec<_> = pending.map(|one| one.number).collect();

        let is_worked_on = node.cordoned || shard.has_ticket();
        let active = is_worked_on || node.ill;
        let asks = shard.has_work() && shard.may_start() && pending.is_empty();
        let is_exempt = shard.aim().back_to.is_some() || shard.visit().is_some();
        let precedence = if is_exempt { Precedence::Exempt } else { Precedence::Ordinary };
        let candidate = Candidate { precedence, node: name.clone(), ..Candidate::default() };
        let eligible = asks && !active;
        let is_placed = asks && node.ill && shard.visit().is_none();
        let census = Census {
            members: 1,
            active: active.into(),
            working: is_worked_on.into(),
            ill: (node.ill && !is_worked_on).into(),
            eligible: eligible.into(),
            exempt: (eligible && is_exempt).into(),
            candidates: Vec::from_iter(eligible.then(|| candidate.clone())),
            placed: Vec::from_iter(is_placed.then_some(Placed { candidate, is_ill: true })),
            ..Census::default()
        };
        Report {
            basis: cached.basis(),
            seen: cached.ledger.issued[index],
            pending,
            compartments: [(DEFAULT_COMPARTMENT.into(), census)].into(),
            waves: Some(wave_census(shard)),
            ..Report::default()
        }
    }
}

fn wave_census(shard: &Shard) -> WaveCensus {
    let mut census = WaveCensus { selected: 1, ..WaveCensus::default() };
    let Some(visit) = shard.visit() else {
        return WaveCensus { remaining: shard.has_work().into(), ..census };
    };
    census.failed.count = visit.failed.into();
    if visit.wave.is_some() {
        census.joined = 1;
        census.furthest.clone_from(&visit.wave);
        census.last_healthy = visit.healthy;
        census.unsettled.count = (visit.healthy.is_none() || shard.node.ill).into();
    }
    census
}

impl Model for Rules {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        let kept = Course { revision: NEW, ..Course::default() };
        let stored = StoredLedger::new("first", kept.clone());
        let shards = SHARDS.map(|index| {
            let ignored = self.story == Story::Halt && index == 1;
            let node = Node { has: Some(GOOD), held: None, visit: None, cordoned: false, ill: false, ignored };
            Shard { cached: stored.clone(), report: None, node }
        });
        vec![World {
            now: Timestamp::UNIX_EPOCH,
            stored,
            kept,
            shards,
            late: None,
            may_go_wrong: true,
            has_halted: false,
            started_early: false,
            admitted_in_halt: false,
        }]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        steps.extend([Step::Coordinate, Step::Land]);
        for shard in SHARDS {
            steps.extend([Step::Work(shard), Step::Report(shard), Step::Sync(shard), Step::Twist(shard)]);
        }
        if world.may_go_wrong {
            steps.push(Step::LoseLedger);
        }
        // The other stories are too long to have this too.
        if world.may_go_wrong && self.story == Story::Canary {
            steps.push(Step::CoordinateLate);
        }
        if self.story == Story::Canary && world.now == Timestamp::UNIX_EPOCH {
            steps.push(Step::Tick);
        }
    }

    fn next_state(&self, before: &World, step: Step) -> Option<World> {
        let mut world = before.clone();
        match step {
            Step::Coordinate => self.store(&mut world, self.coordinate(before)?),
            Step::CoordinateLate => {
                let with = self.coordinate(before).filter(|next| *next != before.stored)?;
                world.late = Some(LateWrite { replaces: before.stored.clone(), with });
                world.may_go_wrong = false;
            }
            Step::Land => {
                let late = world.late.take()?;
                if late.replaces == world.stored {
                    self.store(&mut world, late.with);
                }
            }
            Step::Work(shard) => {
                let node = self.work(before, shard);
                let other = &before.shards[1 - shard].node;
                let has_soaked = other.visit.as_ref().and_then(|visit| visit.healthy).is_some_and(|at| at < world.now);
                let is_second = node.cordoned && !before.shards[shard].node.cordoned && other.has != Some(GOOD);
                world.started_early |= self.story == Story::Canary && is_second && !has_soaked;
                world.shards[shard].node = node;
            }
            Step::Report(shard) => world.shards[shard].report = Some(self.report(before, shard)),
            Step::Sync(shard) => world.shards[shard].cached = before.stored.clone(),
            Step::Tick => world.now += TICK,
            Step::Twist(shard) => self.twist(&mut world.shards[shard].node),
            Step::LoseLedger => {
                world.stored = StoredLedger::new("second", world.kept.clone());
                world.may_go_wrong = false;
            }
        }
        // The coordinator cannot tell such a report from none, so all of them are one state.
        for shard in &mut world.shards {
            shard.report.take_if(|report| report.basis.ledger != world.stored.uid);
        }
        Some(world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let ending = |rules: &Self, world: &World| {
            let all_have = |revision| world.shards.iter().all(|shard| shard.node.has == Some(revision));
            match rules.story {
                Story::Canary => all_have(NEW),
                Story::Halt => world.has_halted && world.shards[1].node.has == Some(GOOD),
                Story::Rollback => {
                    all_have(GOOD)
                        && world.shards.iter().all(|shard| shard.visit().is_some_and(|one| one.aim.back_to.is_some()))
                }
            }
        };
        vec![
            Property::always("no wave starts early", |_, world: &World| !world.started_early),
            Property::always("a halt admits nothing", |_, world: &World| !world.admitted_in_halt),
            Property::always("within the budget", |rules: &Self, world: &World| {
                world.shards.iter().filter(|shard| shard.node.cordoned).count() <= rules.budget as usize
            }),
            Property::sometimes("the story ends", ending),
        ]
    }
}

fn check(story: Story) {
    let checker = Rules::new(story).checker().spawn_dfs().join();
    println!("{} states", checker.unique_state_count());
    checker.assert_properties();
}

fn find_counterexample(rules: Rules, property: &'static str) {
    rules.checker().finish_when(HasDiscoveries::AnyFailures).spawn_bfs().join().assert_any_discovery(property);
}

#[test]
fn no_node_of_a_later_wave_starts_early() {
    check(Story::Canary);
}

#[test]
fn a_halt_admits_nothing() {
    check(Story::Halt);
}

#[test]
fn a_rollback_keeps_to_the_budget() {
    check(Story::Rollback);
}

#[test]
fn without_the_wave_in_a_visit_there_is_a_second_canary() {
    find_counterexample(Rules { visits_keep_wave: false, ..Rules::new(Story::Canary) }, "no wave starts early");
}

#[test]
fn without_the_revisions_copy_a_lost_ledger_ends_a_halt() {
    find_counterexample(Rules { revision_keeps_halt: false, ..Rules::new(Story::Halt) }, "a halt admits nothing");
}
