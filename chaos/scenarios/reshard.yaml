description: The shard count goes from 16 to 32 to 8 under a rollout and under faults.
ci: true
fleet: {nodes: 24, replicas: 3, lease: 3s}
rollout:
  kind: NodeWright
  spec:
    interruptionBudget: {count: 4}
    packages:
      kernel: {interrupt: {type: reboot}}
timeline:
  - {fault: {reshard: 32}, for: 5s}
  - {fault: {freeze: worker}, overlap: true}
  - {fault: {reshard: 8}, for: 2s}
  - {fault: {kill: coordinator}, for: 5s}
expect: {budget: 4}
