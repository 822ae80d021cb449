description: Replicas come and go, and two share an identity.
ci: true
fleet: {nodes: 16, replicas: 1, lease: 3s}
rollout:
  kind: Skyhook
  spec:
    interruptionBudget: {count: 3}
    packages:
      kernel: {interrupt: {type: reboot}}
timeline:
  - {fault: {scale: 5}}
  - {fault: rollingRestart}
  - {fault: {scale: 2}}
  - {fault: twin, for: 3s}
expect: {budget: 3}
