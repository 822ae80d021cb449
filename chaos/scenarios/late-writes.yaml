description: Each kind of write is held back, and lands after the next owner has finished its node.
ci: true
fleet: {nodes: 12, replicas: 3, lease: 2s}
rollout:
  kind: NodeWright
  spec:
    interruptionBudget: {count: 3}
    packages:
      kernel: {interrupt: {type: reboot}}
timeline:
  - {fault: {holdWrite: configMap}}
  - {fault: {holdWrite: nodeStart}}
  - {fault: {holdWrite: cordon}}
  - {fault: {holdWrite: eviction}}
  - {fault: {holdWrite: nodeProgress}}
  - {fault: {holdWrite: podCreate}}
  - {fault: {holdWrite: podBind}}
  - {fault: {holdWrite: podDelete}}
  - {fault: {holdWrite: uncordon}}
  - {fault: {holdWrite: ledger}}
  - {fault: {holdWrite: report}}
  - {fault: {holdWrite: status}}
  - {fault: {holdWrite: memberLease}}
expect: {budget: 3}
