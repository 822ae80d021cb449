//! Setting a package back to a version that it had before.

use shoal_rollout::Kind;

use crate::bench::*;

const INSTALL: [&str; 4] = ["aa:apply", "aa:config", "aa:interrupt", "aa:post-interrupt"];

fn installed(kind: Kind, nodes: usize) -> Bench {
    let mut bench = Bench::new(kind, nodes);
    bench.apply("interruptionBudget: {count: 1}").apply(REBOOTING).run().ran.clear();
    bench
}

#[test]
fn a_version_that_the_host_had_before_is_applied_again() {
    let mut bench = installed(NODEWRIGHT, 1);
    bench.apply("packages: {aa: {version: '2'}}").run().ran.clear();
    assert_eq!(bench.apply("packages: {aa: {version: '1'}}").run().history("n0"), INSTALL);
    assert_eq!(bench.status(), "complete");
}

#[test]
fn reverting_an_upgrade_mends_the_nodes_that_it_touched_before_they_are_uncordoned() {
    for (kind, fails) in [(SKYHOOK, true), (NODEWRIGHT, true), (NODEWRIGHT, false)] {
        let mut bench = installed(kind, 2);
        bench.apply("packages: {aa: {version: '2'}}");
        if fails {
            bench.fail("n0 aa:upgrade");
        }

        bench.apply("packages: {aa: {version: '1'}}");
        assert_eq!(bench.running(), ["n0 aa:apply"]);
        assert!(bench.is_cordoned("n0"));
        assert_eq!(bench.run().status(), "complete");
        assert_eq!(bench.history("n0"), INSTALL);
        assert_eq!(bench.history("n1"), NONE);
        for node in ["n0", "n1"] {
            assert_eq!(bench.entries(node), ["aa|1 post-interrupt/complete"]);
        }
    }
}
