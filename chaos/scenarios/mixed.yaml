description: Faults overlap. A soak uses this fleet and rollout.
ci: true
fleet: {nodes: 12, replicas: 3, lease: 3s}
rollout:
  kind: NodeWright
  spec:
    interruptionBudget: {count: 3}
    packages:
      kernel: {interrupt: {type: reboot}}
timeline:
  - {fault: {lagWatches: all}, overlap: true}
  - {fault: {kill: coordinator}, for: 3s}
  - {fault: {loseReplies: all}, overlap: true}
  - {fault: {delete: ledger}, for: 3s}
  - {fault: {cutOff: worker}, overlap: true}
  - {fault: {edit: shardLabel}, for: 4s}
expect: {budget: 3}
