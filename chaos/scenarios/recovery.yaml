description: How soon shards work again at default settings. It is timed, so run it on an idle machine.
fleet: {nodes: 60, replicas: 3}
rollout:
  kind: NodeWright
  spec:
    interruptionBudget: {count: 3}
    packages:
      kernel: {interrupt: {type: reboot}}
timeline:
  - {fault: {kill: worker}}
  - {fault: {terminate: worker}}
  - {fault: {kill: coordinator}}
  - {fault: {terminate: coordinator}}
expect: {budget: 3, afterKill: 10s, afterTerminate: 1s}
