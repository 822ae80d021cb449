//! Random faults for as long as asked, with an eye on memory.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::{
    run::Run,
    scenario::{Fault, Step, Target, Thing, Time, WriteKind},
};

/// The last third's median may exceed the middle third's by this share, as allocator noise.
const GROWTH: f64 = 0.10;

fn random(rng: &mut fastrand::Rng, lease: Duration, fleet_is_short: bool, mixed: bool) -> Step {
    use {Fault::*, Thing::*, WriteKind::*};
    fn one<T: Copy>(rng: &mut fastrand::Rng, all: &[T]) -> T {
        all[rng.usize(..all.len())]
    }
    let target = one(rng, &[Target::Coordinator, Target::Worker, Target::Worker, Target::All]);
    let thing = one(rng, &[Thing::MemberLease, ShardLease, RingLease, Thing::Ledger, Thing::Report, ShardLabel]);
    let writes = [
        NodeStart,
        NodeProgress,
        Cordon,
        Uncordon,
        PodCreate,
        PodBind,
        PodDelete,
        Eviction,
        WriteKind::Ledger,
        WriteKind::Report,
        Status,
        ConfigMap,
        WriteKind::MemberLease,
    ];
    let lasting = [
        Freeze(target),
        CutOff(target),
        Deafen(target),
        Slow(target),
        Errors(target),
        LoseReplies(target),
        LagWatches(target),
    ];
    let shards = Reshard(one(rng, &[8, 16, 32]).try_into().expect("not zero"));
    let fleet = if fleet_is_short { AddNode } else { DeleteNode };
    let instant = [
        Kill(target),
        Kill(target),
        SilenceWatches(target),
        ExpireWatches(target),
        Delete(thing),
        Delete(thing),
        Edit(thing),
        Edit(thing),
        shards,
        fleet,
    ];
    // These wait for replicas to respond, so they cannot share their time with a fault that stops that.
    let scale = Scale(rng.u8(2..5).try_into().expect("not zero"));
    let alone = [
        Terminate(target),
        RollingRestart,
        scale,
        Twin,
        SkewClock(target),
        HoldWrite(one(rng, &writes)),
        HoldWrite(one(rng, &writes)),
        RecreateNode,
        EditSpec,
    ];
    let fault = match rng.u8(..100) {
        0..2 if !mixed => Outage,
        0..35 if !mixed => one(rng, &alone),
        0..65 => one(rng, &instant),
        _ => one(rng, &lasting),
    };
    let lasts = if lasting.contains(&fault) || matches!(fault, Outage | Twin) {
        lease.mul_f64(0.5 + rng.f64())
    } else {
        Duration::from_secs(1)
    };
    Step { fault, lasts: Time(lasts), overlap: !mixed && lasting.contains(&fault) && rng.bool() }
}

pub async fn play(run: &mut Run, duration: Duration) -> Result<()> {
    let lease = run.scenario.fleet.lease.map_or(Duration::from_secs(8), |lease| lease.0);
    let (mut memory, mut mixed) = (Vec::new(), false);
    while run.started.elapsed() < duration {
        let short = run.lab.api.list("/api/v1/nodes").await?.len() < run.scenario.fleet.nodes.get().into();
        let step = random(&mut run.rng, lease, short, mixed);
        run.step(&step).await?;
        mixed = step.overlap;
        let now = run.replicas[0].process.usage()?.rss_mib;
        memory.push(now);
        if memory.len() % 10 == 0 {
            run.say(format_args!("the spared replica has {now:.1} MiB"));
        }
    }
    let faults = memory.len();
    let medians = memory.chunks_mut(faults.div_ceil(3).max(1)).map(|third| {
        third.sort_by(f64::total_cmp);
        third[third.len() / 2]
    });
    let medians: Vec<_> = medians.collect();
    run.say(format_args!("{faults} faults; the spared replica's median memory by thirds: {medians:.1?} MiB"));
    // A short soak is all warm-up.
    if let [_, middle, last] = medians[..] {
        ensure!(faults < 100 || last <= middle * (1.0 + GROWTH), "memory grows");
    }
    Ok(())
}
