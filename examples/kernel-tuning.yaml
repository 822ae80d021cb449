# Three packages over the GPU pool, a tenth of it at a time, with one reboot a node.
apiVersion: nodewright.nvidia.com/v1alpha1
kind: NodeWright
metadata:
  name: kernel-tuning
spec:
  nodeSelectors:
    matchLabels:
      lab.shoal.dev/pool: gpu
  interruptionBudget:
    percent: 10
  packages:
    kernel:
      image: registry.example.com/packages/kernel
      version: 6.8.0
      interrupt:
        type: reboot
    sysctls:
      image: registry.example.com/packages/sysctls
      version: 1.2.0
      configMap:
        sysctl.conf: |
          vm.swappiness = 1
    driver:
      image: registry.example.com/packages/driver
      version: 570.1.0
      dependsOn:
        kernel: 6.8.0
