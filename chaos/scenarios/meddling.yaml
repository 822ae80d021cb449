description: Someone deletes and edits shoal's objects, the fleet and the spec.
ci: true
fleet: {nodes: 16, replicas: 3, lease: 3s}
rollout:
  kind: NodeWright
  spec:
    interruptionBudget: {count: 3}
    packages:
      kernel: {interrupt: {type: reboot}}
timeline:
  - {fault: {delete: ledger}, for: 500ms}
  - {fault: {edit: ledger}, for: 500ms}
  - {fault: {delete: report}, for: 500ms}
  - {fault: {edit: report}, for: 500ms}
  - {fault: {delete: shardLabel}, for: 500ms}
  - {fault: {edit: shardLabel}, for: 500ms}
  - {fault: {delete: shardLease}, for: 500ms}
  - {fault: {edit: shardLease}, for: 500ms}
  - {fault: {delete: memberLease}, for: 500ms}
  - {fault: {edit: memberLease}, for: 500ms}
  - {fault: {delete: ringLease}, for: 500ms}
  - {fault: {edit: ringLease}, for: 500ms}
  - {fault: deleteNode}
  - {fault: recreateNode}
  - {fault: addNode}
  - {fault: editSpec}
  - {fault: corruptNode}
expect: {budget: 3}
