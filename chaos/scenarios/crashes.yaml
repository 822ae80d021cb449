description: Replicas are killed, frozen past their Lease, and run with a wrong clock.
ci: true
fleet: {nodes: 16, replicas: 3, lease: 3s}
rollout:
  kind: NodeWright
  spec:
    interruptionBudget: {count: 3}
    packages:
      kernel: {interrupt: {type: reboot}}
timeline:
  - {fault: {kill: worker}, for: 1s}
  - {fault: {kill: coordinator}, for: 1s}
  - {fault: {freeze: coordinator}, for: 6s}
  - {fault: {kill: all}}
  - {fault: {skewClock: all}}
  - {fault: {freeze: worker}, for: 6s}
expect: {budget: 3}
