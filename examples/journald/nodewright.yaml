# Caps the journal's size on every Linux node. Editing the file restarts journald, one node at a time.
apiVersion: nodewright.nvidia.com/v1alpha1
kind: NodeWright
metadata:
  name: journald
spec:
  nodeSelectors:
    matchLabels:
      kubernetes.io/os: linux
  interruptionBudget:
    count: 1
  packages:
    journald:
      image: registry.example.com/packages/journald
      version: 1.0.0
      uninstall:
        enabled: true
      configMap:
        journald.conf: |
          [Journal]
          SystemMaxUse=1G
      configInterrupts:
        journald.conf:
          type: service
          services: [systemd-journald]
