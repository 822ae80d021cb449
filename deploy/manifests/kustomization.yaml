# shoal.yaml is the chart with its default values. Set your image here, and in AGENT_IMAGE if you change it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - shoal.yaml
